//! Every physical limit and threshold that an error bound, or the naming of an event, rests on.
//!
//! A rate is given as a share of the clock's own rate, so `1e-6` is one ppm. A *sample* is a
//! counter value with a *bracket*, the interval in which the clock then lay. A *gap* lies between
//! two samples, and a *period* is the usual gap. `evidence/fit/mod.rs` has the glossary.

use super::Span;

// What the kernel and the hardware can do.

/// How far a crystal's rate may move where too few samples show it. This is PHI of RFC 5905.
pub const CRYSTAL_WANDER: f64 = 15e-6;
/// How far temperature moves a crystal's rate from one recording to another, or there and back in
/// one gap: a ppm is some ten degrees for an AT-cut crystal near room temperature.
pub const CRYSTAL_DRIFT: f64 = 1e-6;
/// How far `tick` can steer MONOTONIC either way (`timekeeping_validate_timex`).
pub const TICK_STEERING: f64 = 0.1;
/// How far the frequency correction can steer MONOTONIC either way (`MAXFREQ`). `adjtime` has the
/// same limit (`MAX_TICKADJ`).
pub const FREQUENCY_STEERING: f64 = 500e-6;
/// How far the PLL can steer MONOTONIC: a quarter of its largest offset, 0.5 s, in a second
/// (`MAXPHASE`, `SHIFT_PLL`).
pub const PLL_STEERING: f64 = 0.125;
/// All kinds of steering together. MONOTONIC's rate is never farther from RAW's.
pub const HARDEST_STEERING: f64 = TICK_STEERING + 2.0 * FREQUENCY_STEERING + PLL_STEERING;
/// The largest change of rate by the frequency correction and `adjtime`, which is all that a daemon
/// uses once the clock is on time.
pub const USUAL_STEERING: f64 = 4.0 * FREQUENCY_STEERING;
/// One step of MONOTONIC's multiplier, where the vDSO does not show it. The kernel alternates
/// between two multipliers (`timekeeping_adjust`), of over 2^21 for any counter
/// (`clocks_calc_mult_shift`).
pub const MULTIPLIER_STEP: f64 = 0.5e-6;
/// A new rate takes effect at the next timer tick. This is two ticks at the lowest `HZ`.
pub const TICK_DELAY: Span = Span::from_millis(20);
/// The least time that reading a clock takes. A tick this short lies inside the bracket around its
/// read.
pub const QUICKEST_READ_NS: f64 = 2.0;
/// The largest change of rate that a daemon makes in its steady state. A leap smear is 11.6 ppm.
pub const SMALL_SLEW: f64 = 50e-6;

// What the samples are taken to show of a rate that nobody states. These are the assumption
// behind such a bound, and are not proved.

/// How many gaps on each side are used to judge a gap.
pub const NEIGHBOURS: usize = 12;
/// Consecutive gaps are comparable to one gap if together they have at least this share of its
/// length.
pub const ALIKE: f64 = 0.75;
/// Inside a gap, the rate may vary by this many times the usual change between the gaps nearby.
pub const MARGIN: f64 = 2.5;
/// Replaces [`MARGIN`] where successive changes undo each other. Such a clock is steered more often
/// than it is sampled, and most of its motion lies inside the gaps.
pub const RESTLESS_MARGIN: f64 = 6.0;
/// In judging whether changes undo each other, each is capped at this quantile of them all. One
/// step would otherwise decide the result.
pub const ORDINARY_CHANGES: f64 = 0.95;
/// A gap is a hole if it is longer than this many periods, and a pause if it is this many times
/// most gaps nearby.
pub const HOLE_PERIODS: i64 = 8;
/// A bracket that is this many times as wide as usual was interrupted, and its middle says little.
pub const INTERRUPTED: f64 = 1.5;
/// Where one line passes through all the brackets nearby, changes of rate are mostly the brackets'
/// noise, so the variation that they suggest is multiplied by this.
pub const STRAIGHT_SHARE: f64 = 0.7;
/// The sample after a jump comes no more than this many periods late, unless there was a pause.
pub const LATEST_PERIODS: f64 = 4.0;
/// After a reset of the counter, a value can be both before the first sample and after the last. It
/// is extrapolated from the nearer end if the other is at least this many times as far.
pub const MUCH_NEARER: i128 = 16;

// What logs are taken to show of the past. These too are assumptions, and docs/past.md states them.

/// Of five lines of the kernel's log in a row, the journal receives two within this delay.
pub const PROMPT_RECEIPT: Span = Span::from_millis(10);
/// The journal can stall for this long, so its delay is also judged by lines up to this far away.
pub const LONGEST_HOLDUP: Span = Span::from_secs(30);
/// The journal reads MONOTONIC within this time of REALTIME, unless it is held up.
pub const JOURNAL_READ_DELAY: Span = Span::MILLISECOND;
/// A date is logged within this time of being read, by the journal or for an audit record.
pub const LOGGING_DELAY: Span = Span::SECOND;
/// A step or a suspend of unknown time is assumed not to lie between a value and an anchor (a
/// moment with a known date), if their distance is under this share of the interval that contains
/// the event.
pub const NEARLY_AT_ANCHOR: f64 = 1e-3;
/// A smaller change of `REALTIME - MONOTONIC` in a log may be a delay, and is not called a step.
pub const SMALLEST_LOGGED_STEP: Span = Span::from_millis(100);

// Which samples and lines are used. The rule holds for any choice, so these only make a bound
// narrower or wider.

/// Under a stated limit, samples are selected this far apart, or up to [`HOLE_PERIODS`] times that.
pub const SELECTION_SPACING: Span = Span::from_millis(25);
/// Samples are selected closer together if the clock could leave the line between two by more than
/// this share of a bracket. Neighbouring gaps share a bound if that widens it by no more than this
/// share.
pub const NEGLIGIBLE: f64 = 1.0 / 16.0;
/// A recording's values are converted by a fitted line, unless lines from each sample to the next
/// have bounds this many times narrower.
pub const LINE_WORTH: f64 = 1.5;
/// Of this many exchanges with a server, the narrowest is fitted, as in RFC 5905's clock filter.
pub const EXCHANGES_PER_SAMPLE: i64 = 8;

// What an event is called. A wrong choice here gives a wrong name, and never a false bound.

/// A glitch or a jump is this many times larger than the usual change of rate nearby explains.
pub const OUTSTANDING: f64 = 12.0;
/// A lone sample that misses by less is no glitch, in nanoseconds. The kernel's fast clock is
/// itself off by a few around each update, and a slow clocksource by more.
pub const SMALLEST_GLITCH_NS: f64 = 500.0;
/// For the live model, the counter has jumped if RAW gains or loses this share of a gap on it.
#[cfg(feature = "capture")]
pub const COUNTER_JUMP: f64 = 200e-6;
/// A slew, or an impossible reply from a server, is taken to be systematic once it happens this
/// often.
pub const HABIT: u64 = 3;
/// Fewer samples than this lie on a line by chance.
pub const FEWEST_ON_A_LINE: usize = 4;
/// Two streams differ if their median offset exceeds its interquartile range this many times.
pub const OFFSET_PER_SCATTER: f64 = 2.0;

/// What other tools' traces are taken to show. A *limit* is what one packet or collective says of the shift between two
/// clocks, and a *stretch* is a run of limits that one line keeps to. docs/alignment.md states these assumptions.
#[cfg(feature = "traces")]
pub mod traces {
    use super::Span;

    /// Evidence that needs a new stretch more often than after so many limits contradicts itself. Chance lets a line keep to
    /// about half as many of a capture's. The second figure is for ranks, whose limits are looser and whose clocks are straight.
    pub const LIMITS_PER_STRETCH: [usize; 2] = [12, 40];
    /// Datagrams that only their payloads tell apart can be alike in two runs of a program. Fewer than this can fit a
    /// line by chance.
    pub const FEWEST_UNNUMBERED: usize = 20;
    /// Two runs of one flow are at least a run's length apart. If the captures differ by under this share of that, only an
    /// error of a clock that all but cancels the distance could make two runs look like one.
    pub const SHIFT_IN_A_RUN: f64 = 0.25;
    /// Collectives that only their order tells apart are also matched wrongly on purpose, with those up to so many places later.
    pub const FARTHEST_DECOY: usize = 1024;
    /// The more distant half of those matches must each need so many jumps of the clock, besides twice the true match's. By
    /// Poisson's law, a match like them then has as few as the true one in under one case in a thousand.
    pub const BREAKS_BY_CHANCE: usize = 7;
    /// An event's error rests on so many limits of each side, before it and after it. More distant ones hold for clocks that
    /// are taken to be straight, which have the second figure.
    pub const NEAREST: [usize; 2] = [4, 64];
    /// A clock that is taken to be straight may still step or slew unseen, but not among so many limits of each side at an end.
    pub const CALM_ENDS: usize = 16;
    /// A stretch with fewer limits is short.
    pub const FEW_LIMITS: usize = 64;
    /// The line must come near the limits in each of so many parts of a stretch, for its drift to count as known. A part
    /// has at least as many limits of each side.
    pub const PARTS: usize = 4;
    /// A line whose distance from the limits adds up to `w` can tilt by `2 w` over its length. Limits that a change of the
    /// clock has moved hide some of that distance.
    pub const TILT: f64 = 3.0;
    /// Lines that miss each other by less are taken to meet.
    pub const SMALLEST_STEP: Span = Span::MILLISECOND;
    /// How far a profiler's own pairing of counter and clock can be off. It takes the middle of a
    /// read of the clock, which lasts up to 3 us where it needs a system call.
    pub const PAIRING_NS: u64 = 1500;
    /// How far apart the two reads of a Perfetto trace's clock snapshot are taken to be. The trace does not say, and a device's
    /// clock is read by a call to its driver.
    pub const TIE_WIDTH_NS: u64 = 5_000;
}
