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
    /// Two traces have `matches` things in common, which are called `noun`, and those do not relate their clocks.
    #[error("{} and {} cannot be lined up: {}", names[0], names[1], doubt.words(&units::plural(*matches, noun)))]
    Unaligned {
        names: Box<[String; 2]>,
        matches: u64,
        noun: &'static str,
        doubt: Doubt,
    },
    #[error("{} and {} cannot be lined up: they have no packet or collective in common that can be told from the others. Fragments and sends between ranks do not count, and a log can only follow a capture or a rank, in `merge`", names[0], names[1])]
    NothingShared { names: Box<[String; 2]> },
    #[error(
        "{} and {} were taken to be of one machine, but on one clock some of their events would come before their causes",
        names[0], names[1]
    )]
    TwoMachines { names: Box<[String; 2]> },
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

/// Why what two traces have in common does not relate their clocks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Doubt {
    OneSided,
    Contradictory,
    Chance,
    Repeated,
    OtherJob,
    UnknownGroup,
    OtherCollectives,
}

impl Doubt {
    fn words(self, matches: &str) -> String {
        match self {
            Self::OneSided => format!(
                "the evidence is one-sided. They share {matches}, but no two hosts sent any of those back and forth, \
                 so a delay cannot be told from a shift"
            ),
            Self::Contradictory => format!(
                "the evidence contradicts itself. They share {matches}, and no shift, rate or few steps put those in \
                 a possible order. They may be of different runs"
            ),
            Self::Repeated => "the packets that they share repeat, so nothing tells one from another. \
                 If a capture holds several runs of a program, cut it to one"
                .to_owned(),
            Self::Chance => format!(
                "they seem to share {matches}, but so few or such regular ones could be alike by chance, as in two runs of one program. \
                 Longer traces may settle that, and for ranks a profiler schedule does"
            ),
            Self::OtherJob => "they are not two ranks of one job, or do not say which ranks they are".to_owned(),
            Self::UnknownGroup => {
                "their job has process groups of only some ranks, and their collectives do not name their groups".to_owned()
            }
            Self::OtherCollectives => {
                "they do not have the same collectives or the same profiler steps, so no match is certain".to_owned()
            }
        }
    }
}
