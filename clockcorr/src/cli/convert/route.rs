//! The way from one clock to another, through what a recording measured and what a perf.data states.

use anyhow::{Result, bail};

use crate::{
    base::{Clock, Error, Nanos, Ticks},
    cli::tell,
    conversion::{Converted, Converter},
    model::Model,
    trace::perf::{PerfData, TimeConv},
};

/// How a clock relates to the counter.
enum Link {
    Counter,
    Measured(Converter),
    Stated(TimeConv),
}

pub struct Route(Way);

enum Way {
    ThroughCounter(Box<[Link; 2]>),
    /// By `CLOCK_DATA`.
    Offset(i128),
}

#[derive(Clone, Copy)]
pub struct Answer {
    pub value: i128,
    /// `None` where the source states none.
    pub bound_ns: Option<u64>,
    pub extrapolated: bool,
}

impl Answer {
    fn stated(value: i128) -> Self {
        Self { value, bound_ns: None, extrapolated: false }
    }

    #[inline]
    fn measured<T: Copy>(converted: Converted<T>, number: impl Fn(T) -> i128) -> Self {
        Self {
            value: number(converted.value),
            bound_ns: Some(converted.bound_ns),
            extrapolated: converted.extrapolated,
        }
    }
}

impl Route {
    pub fn new(
        file: Option<&PerfData>,
        model: Option<&Model>,
        [from, to]: [Clock; 2],
        cpu: Option<u16>,
    ) -> Result<Self> {
        if let (Some(pair), None) = (file.and_then(|file| file.clock_data), model) {
            let offset = i128::from(pair.wall_ns.0) - i128::from(pair.clock_ns.0);
            if [from, to] == [pair.clock, Clock::Realtime] || [to, from] == [pair.clock, Clock::Realtime] {
                return Ok(Self(Way::Offset(if from == to {
                    0
                } else if from == pair.clock {
                    offset
                } else {
                    -offset
                })));
            }
        }
        let cpu_is_irrelevant = from.follows_monotonic() && to.follows_monotonic();
        let cpu = cpu.or(model.and_then(Model::first_cpu).filter(|_| cpu_is_irrelevant));
        let stated = file.and_then(|file| file.time_conv).filter(TimeConv::is_usable);
        let link = |clock: Clock, other: Clock| {
            // A measurement has a bound, so it goes first, except for what perf itself would compute.
            let is_perfs_job =
                other == Clock::Counter || model.is_none_or(|model| !model.clocks().contains(&clock));
            Ok(match (stated, model) {
                _ if clock == Clock::Counter => Link::Counter,
                (Some(stated), _) if stated.clock == clock && is_perfs_job => Link::Stated(stated),
                (_, Some(model)) => Link::Measured(model.converter(clock, cpu)?),
                (Some(stated), None) if clock == Clock::Perf => {
                    tell(format_args!("note: perf's times in this file are on {}", stated.clock));
                    Link::Stated(stated)
                }
                (_, None) => {
                    let lack = file
                        .and_then(PerfData::lack)
                        .unwrap_or_else(|| format!("it does not relate the counter to {clock}"));
                    bail!(
                        "this perf.data file cannot convert {from} to {to}: {lack}; add --recording, made by `clockcorr record` on that machine"
                    );
                }
            })
        };
        Ok(Self(Way::ThroughCounter(Box::new([link(from, to)?, link(to, from)?]))))
    }

    #[inline]
    pub fn convert(&self, value: i128) -> Result<Answer, Error> {
        let [from, to] = match &self.0 {
            Way::Offset(offset) => return Ok(Answer::stated(value + offset)),
            Way::ThroughCounter(links) => &**links,
        };
        let unfit = |cause: &str| Error::OutOfRange { value, cause: cause.to_owned() };
        let time = || value.try_into().map(Nanos).map_err(|_| unfit("a time must fit in 63 bits"));
        let (counter, bound_ns, extrapolated) = match (from, to) {
            (Link::Measured(from), Link::Measured(to)) => {
                return Ok(Answer::measured(from.time_in(to, time()?)?, |time| time.0.into()));
            }
            (Link::Measured(from), _) => {
                let converted = from.counter(time()?)?;
                (converted.value, Some(converted.bound_ns), converted.extrapolated)
            }
            (Link::Stated(_), Link::Stated(_)) => return Ok(Answer::stated(value)),
            (Link::Stated(from), _) => (from.counter(value)?, None, false),
            (Link::Counter, _) => (
                value.try_into().map(Ticks).map_err(|_| unfit("a counter value is from 0 to 2^64 - 1"))?,
                Some(0),
                false,
            ),
        };
        Ok(match to {
            Link::Counter => Answer { value: counter.0.into(), bound_ns, extrapolated },
            Link::Stated(to) => Answer { extrapolated, ..Answer::stated(to.time(counter)?) },
            Link::Measured(to) => {
                let answer = Answer::measured(to.time(counter)?, |time| time.0.into());
                Answer { bound_ns: bound_ns.and(answer.bound_ns), ..answer }
            }
        })
    }
}
