//! Converts values that were typed or saved as text or arrays, with the safeguards of `clockcorr convert`.

mod arrays;
mod request;

use std::{path::PathBuf, sync::OnceLock};

use self::request::Request;
use crate::{
    base::{
        Clock, Result, TimeUnit,
        error::RequestError,
        timestamp::{ParsedValue, ValueReader},
    },
    conversion::{Placement, Route, Routed, Shortcuts, Widest},
    recording::open::InputOptions,
    values::plausible::{Plausibility, TopByte},
};

/// What a [`Conversion`] converts by, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConvertOptions {
    /// Any [`Input`](crate::Input), or a perf.data file. With `None`, this machine is sampled for a moment.
    pub input: Option<PathBuf>,
    /// For a perf.data file: a recording of the same boot, which gives the clocks that the file lacks.
    pub perf_recording: Option<PathBuf>,
    /// A recording of another machine, whose clock the results are then on. The two recordings must
    /// have measured one NTP server or PTP clock.
    pub onto: Option<PathBuf>,
    /// With `onto`: PTP clocks or servers that are one clock, whichever machine has them.
    pub same_clock: Vec<Clock>,
    /// How the inputs are read.
    pub reading: InputOptions,
    /// The unit of the values. The default is nanoseconds, and seconds for a value with a fraction.
    pub unit: Option<TimeUnit>,
    /// The CPU that the values are from, where the CPUs' counters are out of step.
    pub cpu: Option<u16>,
    /// Whether to convert implausible values too, and those that may be on either side of a step, and to
    /// use a recording that does not suit a perf.data file.
    pub force: bool,
    /// Values that are going to be converted. Of a folder, only the recordings that these need are read.
    pub expected: Vec<String>,
}

impl ConvertOptions {
    /// Refuses an option that has no meaning with the others, for values on the clock `from`.
    fn check(&self, from: Clock) -> Result<(), RequestError> {
        let (name, expected) = if self.unit.is_some() && from == Clock::Counter {
            ("unit", "left out for the counter, which is in ticks")
        } else if self.perf_recording.is_some() && (self.input.is_none() || self.onto.is_some()) {
            ("perf_recording", "given with an input, and without onto")
        } else if !self.same_clock.is_empty() && self.onto.is_none() {
            ("same_clock", "given with onto")
        } else if self.onto.is_some() && self.input.is_none() {
            ("onto", "given with an input")
        } else {
            return Ok(());
        };
        Err(RequestError::BadOption { name, expected })
    }
}

/// Converts values from one clock to another. It does more than a [`Route`]: it reads text and arrays, refuses a value
/// that is more likely on another clock or in another unit, and places values beyond the recording by this
/// machine's logs.
///
/// ```
/// use clockcorr::{Clock, Conversion, ConvertOptions, Timestamp};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("pairs.csv");
/// # std::fs::write(&path, "counter,before_ns,after_ns\n1000,495,505\n3000,1495,1505\n5000,2495,2505\n")?;
///
/// let mut options = ConvertOptions::default();
/// options.input = Some(path);
/// let mut conversion = Conversion::prepare(Clock::Counter, Clock::Monotonic, &options)?;
/// assert_eq!(conversion.convert("0xfa0")?.value, Timestamp(2000));
/// # Ok::<(), clockcorr::Error>(())
/// ```
pub struct Conversion {
    rules: Rules,
    pub(crate) counts: Counts,
}

/// All that decides a value's result. Threads share it.
struct Rules {
    reader: ValueReader,
    route: Route,
    plausibility: Option<Plausibility>,
    top_byte: Option<TopByte>,
    /// Only arrays need these.
    shortcuts: OnceLock<Shortcuts>,
}

/// The results so far that need a word of caution.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    /// Counter values that lacked their top byte, as Intel PT gives them.
    pub restored: u64,
    pub extrapolated: Counted,
    pub interpolated: Counted,
    pub placed_by_logs: Counted,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counted {
    pub count: u64,
    pub widest: Widest,
}

impl Counts {
    fn merge(&mut self, other: Self) {
        self.restored += other.restored;
        for (ours, theirs) in [
            (&mut self.extrapolated, other.extrapolated),
            (&mut self.interpolated, other.interpolated),
            (&mut self.placed_by_logs, other.placed_by_logs),
        ] {
            ours.count += theirs.count;
            ours.widest.merge(theirs.widest);
        }
    }
}

impl Conversion {
    /// Reads the inputs, and finds the way from one clock to the other.
    ///
    /// # Errors
    /// If an input cannot be read, or nothing in the inputs relates the two clocks.
    pub fn prepare(from: Clock, to: Clock, options: &ConvertOptions) -> Result<Self> {
        options.check(from)?;
        let reader = ValueReader {
            clock: from,
            unit: options.unit,
        };
        let request = Request {
            reader,
            to,
            options,
        };
        let (route, covered) = request.route()?;
        let top_byte = TopByte::of(from, &covered).filter(|_| options.input.is_some());
        let plausibility = Plausibility::new(from, covered, options.unit.is_some());
        let rules = Rules {
            reader,
            route: route.strict(!options.force),
            plausibility: plausibility.filter(|_| !options.force),
            top_byte: top_byte.filter(|_| !options.force),
            shortcuts: OnceLock::new(),
        };
        let counts = Counts::default();
        Ok(Self { rules, counts })
    }

    /// Converts one value: decimal, `0x` hexadecimal, seconds with a fraction, or an RFC 3339 date.
    ///
    /// # Errors
    /// If the text is no such value, the value is implausible, or it lies where a clock jumped.
    pub fn convert(&mut self, text: &str) -> Result<Routed> {
        self.convert_value(self.reader().read(text)?)
    }

    pub(crate) fn reader(&self) -> ValueReader {
        self.rules.reader
    }

    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    pub(crate) fn convert_value(&mut self, typed: ParsedValue) -> Result<Routed> {
        self.rules.convert(typed, &mut self.counts)
    }
}

impl Rules {
    #[inline(always)]
    #[expect(
        clippy::inline_always,
        reason = "copying the result through memory takes longer than computing it"
    )]
    fn convert(&self, mut typed: ParsedValue, counts: &mut Counts) -> Result<Routed> {
        if let Some(whole) = self.top_byte.and_then(|byte| byte.restore(typed.value)) {
            typed.value = whole;
            counts.restored += 1;
        }
        let routed = self.route.convert(typed.value);
        // Where the route refuses the value too, its own reason is the better one, unless another clock fits.
        if let Some(finding) = self.plausibility.as_ref().and_then(|own| own.check(typed))
            && (routed.is_ok() || finding.fits.is_some())
        {
            return Err(RequestError::Implausible {
                clock: self.reader.clock,
                unit: typed.unit,
                distance_ns: finding.distance_ns,
                fits: finding.fits,
            }
            .into());
        }
        let routed = routed?;
        if routed.is_ordinary() {
            return Ok(routed);
        }
        let counted = if routed.placement != Placement::Samples {
            &mut counts.placed_by_logs
        } else if routed.extrapolated {
            &mut counts.extrapolated
        } else {
            &mut counts.interpolated
        };
        counted.count += 1;
        counted.widest.add(routed.accuracy());
        Ok(routed)
    }
}
