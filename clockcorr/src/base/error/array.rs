//! Why timestamps cannot be read from a `.npy` file.

use crate::base::{Clock, escape::quoted};

/// Why timestamps cannot be read from a `.npy` file. In the messages, `a` is the array in Python.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArrayError {
    #[error("this is no .npy file: save the array with np.save")]
    NotAnArray,
    #[error("this is a zip file, such as np.savez writes: save one array with np.save")]
    Archive,
    #[error("it is in version {0} of the .npy format, and only versions 1 to 3 are read")]
    Version(u8),
    #[error("its .npy header is damaged or cut off")]
    Header,
    #[error("its .npy header is longer than {most_bytes} bytes")]
    LongHeader { most_bytes: u32 },
    #[error(
        "it holds floats, which may have lost a timestamp's last digits: save integers, such as \
         np.rint(a).astype('int64'), or for seconds np.rint(a * 1e9).astype('int64')"
    )]
    Floats,
    #[error("it holds records: save one field, such as a['time']")]
    Records,
    #[error("it holds dates or durations of type {}: save a.astype('{}[ns]'){}",
        quoted(descr),
        if *is_date { "datetime64" } else { "timedelta64" },
        if *is_date { "" } else { ".view('int64')" }
    )]
    TimeType { descr: String, is_date: bool },
    #[error("it holds values of type {}, not 64-bit integers: save a.astype('int64')", quoted(.0))]
    OtherType(String),
    #[error(
        "its shape is {0:?}, and one dimension is needed: save a.ravel(), or a column such as a[:, 0]"
    )]
    Shape(Vec<u64>),
    #[error("it holds dates, and {0} has none")]
    DatesOnOtherClock(Clock),
    #[error("it is cut off before the last of its {count} values")]
    CutOff { count: u64 },
    #[error("more follows its {count} values: save each array in a file of its own")]
    Surplus { count: u64 },
}
