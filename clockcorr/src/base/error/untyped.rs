//! TEMPORARY stand-ins for anyhow. Every use is to become a typed error, and this file is then deleted.
#![allow(clippy::all, clippy::pedantic, unused)]
use super::{Error, Place, Result};
use std::fmt::Display;
macro_rules! anyhow { ($f:literal $($t:tt)*) => { $crate::base::Error::Input(format!($f $($t)*)) }; ($e:expr) => { $crate::base::Error::from($e) }; }
macro_rules! bail { ($($t:tt)*) => { return Err($crate::base::error::untyped::anyhow!($($t)*)) }; }
macro_rules! ensure { ($c:expr, $($t:tt)*) => { if !$c { $crate::base::error::untyped::bail!($($t)*) } }; }
pub(crate) use {anyhow, bail, ensure};
pub trait Context<T>: Sized {
    fn with_context<D: Display>(self, d: impl FnOnce() -> D) -> Result<T>;
    fn context(self, d: impl Display) -> Result<T> {
        self.with_context(|| d)
    }
}
impl<T> Context<T> for Option<T> {
    fn with_context<D: Display>(self, d: impl FnOnce() -> D) -> Result<T> {
        self.ok_or_else(|| Error::Input(d().to_string()))
    }
}
impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn with_context<D: Display>(self, d: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|e| e.into().context(d()))
    }
}
impl Error {
    pub(crate) fn context(self, d: impl Display) -> Self {
        self.at(Place::Input(d.to_string()))
    }
}
macro_rules! foreign { ($($t:ty),*) => {$(impl From<$t> for Error { fn from(e: $t) -> Self { Self::Input(e.to_string()) } })*}; }
foreign!(
    std::num::TryFromIntError,
    std::str::Utf8Error,
    jiff::Error,
    serde_json::Error,
    std::sync::mpsc::RecvError,
    std::num::ParseIntError,
    std::array::TryFromSliceError,
    std::fmt::Error
);
#[cfg(feature = "cli")]
foreign!(
    prost::DecodeError,
    prost::EncodeError,
    anyhow::Error,
    std::fs::TryLockError,
    &str,
    String,
    std::io::IntoInnerError<std::io::BufWriter<std::fs::File>>,
    pcap_file::pcap::PcapReadError,
    pcap_file::pcap::PcapWriteError,
    pcap_file::pcapng::ContentValidationError,
    pcap_file::pcapng::PcapNgWriteError,
    zip::result::ZipError,
    regex::Error,
    rustix::io::Errno
);
