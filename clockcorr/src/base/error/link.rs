//! Why the clocks of two machines cannot be related.

use crate::base::{Clock, Span, units};

/// Why the clocks of two machines cannot be related.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// The recordings share neither a boot nor a clock.
    #[error("nothing relates the clocks of {} to those of {}", names[0], names[1])]
    Unlinked {
        names: Box<[String; 2]>,
        /// A clock name that both recordings have, although it may stand for two clocks.
        namesake: Option<Clock>,
    },
    #[error("each machine has a {clock} of its own; only PTP clocks and servers can be shared")]
    NotShareable { clock: Clock },
    #[error("none of the recordings has {clock}")]
    Unknown { clock: Clock },
    #[error("{name} has no usable times of {clock}, and its report says why")]
    Unusable { name: String, clock: Clock },
    #[error("{name} has both {} and {}, so they are not one clock", clocks[0], clocks[1])]
    Twice { name: String, clocks: [Clock; 2] },
    #[error("{clock} is not the same clock in {} and in {}: {sign}", names[0], names[1])]
    TwoClocks {
        names: Box<[String; 2]>,
        clock: Clock,
        /// What shows that they are two clocks.
        sign: String,
    },
    #[error(
        "on {clock}, {} and {} are {} apart: they were recorded at different times, or that is the \
         name of two clocks",
        names[0], names[1], units::ns(*distance)
    )]
    Apart {
        names: Box<[String; 2]>,
        clock: Clock,
        distance: Span,
    },
}
