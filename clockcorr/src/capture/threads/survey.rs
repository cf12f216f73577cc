//! Two tests of the CPUs' counters, each of which keeps a CPU busy for a moment.
//!
//! To compare two CPUs, a thread on each passes counter values to the other through one cache line.
//! A value is read before it is received, so each direction gives one limit on the offset between
//! the counters. To scan for glitches, one thread reads its counter in a tight loop, and looks for
//! values that go backwards.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use super::pinned::{Context, Pinned};
use crate::{
    base::{Interval, Nanos, TickSpan, Ticks, arithmetic::saturate, cpus::CpuList},
    capture::sys::{affinity, counter},
    recording::observation::{CpuSync, GlitchScan},
};

/// Round trips in a comparison. The interval stops narrowing after a few thousand, which take a
/// millisecond or two.
const ROUNDS: u64 = 8192;
/// Round trips in a quick comparison, which takes 0.1 ms and leaves the interval a little wider.
const QUICK_ROUNDS: u64 = 512;
const EXCHANGE_TIME: Duration = Duration::from_millis(3);
/// How long two threads may take to be running at once. It covers many time slices of a busy CPU.
const PATIENCE: Duration = Duration::from_millis(150);
/// Once this long has been spent on CPUs that never answered, the rest get `SHORT_PATIENCE`.
const TOTAL_PATIENCE: Duration = Duration::from_millis(150);
const SHORT_PATIENCE: Duration = Duration::from_millis(25);

const SCAN_TIME: Duration = Duration::from_millis(20);
/// How many glitches of a scan are recorded with their values.
const EXAMPLES: usize = 4;

/// One cache line that two threads pass back and forth.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    rounds: u64,
    /// Odd when it is the responder's turn.
    turn: AtomicU64,
    counter: AtomicU64,
    over: AtomicBool,
}

impl Mailbox {
    fn for_rounds(rounds: u64) -> Arc<Self> {
        Arc::new(Self {
            rounds,
            ..Self::default()
        })
    }

    /// Spins until `turn`, and returns the other CPU's counter value. `None` if the exchange ends.
    #[inline]
    fn receive(&self, turn: u64, context: &Context, deadline: Instant) -> Option<Ticks> {
        for spins in 1u32.. {
            // No `spin_loop` hint: PAUSE takes as long as the whole exchange.
            if self.turn.load(Ordering::Acquire) == turn {
                return Some(Ticks(self.counter.load(Ordering::Relaxed)));
            }
            if spins.is_multiple_of(4096)
                && (self.over.load(Ordering::Relaxed)
                    || context.is_stopped()
                    || Instant::now() > deadline)
            {
                break;
            }
        }
        None
    }

    /// Runs one side of the exchange. Returns the minimum of `ours - theirs`, where `ours` is read
    /// after `theirs`. That is an upper limit on how far this CPU's counter is ahead.
    fn exchange(&self, first_turn: u64, context: &Context, deadline: Instant) -> Option<TickSpan> {
        let mut least: Option<TickSpan> = None;
        let mut exchanging_since = None;
        for turn in (first_turn..2 * self.rounds).step_by(2) {
            let Some(theirs) = self.receive(turn, context, deadline) else {
                break;
            };
            let ours = counter::read();
            self.counter.store(ours.0, Ordering::Relaxed);
            self.turn.store(turn + 1, Ordering::Release);
            if turn > 0 {
                let ahead = TickSpan(saturate(ours.since(theirs)));
                least = Some(least.map_or(ahead, |least| least.min(ahead)));
            }
            // Under emulation a round is slow, so there is a limit in time too.
            if turn % 1024 == 1022
                && exchanging_since.get_or_insert_with(Instant::now).elapsed() > EXCHANGE_TIME
            {
                break;
            }
        }
        least.filter(|_| affinity::is_on(context.cpu) && !context.is_stopped())
    }
}

/// An interval that contains `cpu`'s counter minus `reference`'s.
fn offset(
    reference: u16,
    cpu: u16,
    mailbox: &Arc<Mailbox>,
    patience: Duration,
) -> Option<Interval<TickSpan>> {
    let deadline = Instant::now() + patience;
    let side = |cpu, first_turn| {
        let mailbox = Arc::clone(mailbox);
        Pinned::spawn(cpu, move |context| {
            let least = context
                .arrive()
                .then(|| mailbox.exchange(first_turn, context, deadline));
            mailbox.over.store(true, Ordering::Relaxed);
            least.flatten()
        })
    };
    let (initiator, responder) = (side(reference, 0), side(cpu, 1));
    let grace = deadline + SHORT_PATIENCE;
    Some(Interval {
        max: responder.wait(grace)??,
        min: -initiator.wait(grace)??,
    })
}

/// A cheaper [`offset`], for a program that repeats it often. The result is `None` if fewer than
/// half of the rounds were made, unless the interval already proves that the counters differ.
pub fn quick_offset(reference: u16, cpu: u16) -> Option<Interval<TickSpan>> {
    // One side would spin for as long as the other is kept off its CPU.
    if !answers(reference, SHORT_PATIENCE) || !answers(cpu, SHORT_PATIENCE) {
        return None;
    }
    let mailbox = Mailbox::for_rounds(QUICK_ROUNDS);
    let offset = offset(reference, cpu, &mailbox, SHORT_PATIENCE)?;
    let has_made_half = mailbox.turn.load(Ordering::Relaxed) >= QUICK_ROUNDS;
    (has_made_half || !offset.contains(TickSpan::ZERO)).then_some(offset)
}

/// Whether a thread gets to run on a CPU.
fn answers(cpu: u16, patience: Duration) -> bool {
    Pinned::spawn(cpu, Context::arrive).wait(Instant::now() + patience) == Some(true)
}

/// Compares each CPU's counter with that of the first CPU on which a thread gets to run.
pub fn cpu_sync(cpus: &CpuList, at: Nanos) -> Option<CpuSync> {
    if cpus.0.len() < 2 {
        return None;
    }
    let mut wasted = Duration::ZERO;
    let reference = cpus.iter().find(|&cpu| {
        patiently(&mut wasted, |patience| answers(cpu, patience).then_some(())).is_some()
    });
    let mut offsets = Vec::new();
    if let Some(reference) = reference {
        for cpu in cpus.iter().filter(|&cpu| cpu > reference) {
            let compare = |patience| offset(reference, cpu, &Mailbox::for_rounds(ROUNDS), patience);
            if let Some(offset) = patiently(&mut wasted, compare) {
                offsets.push((cpu, offset));
            }
        }
    }
    let reached: CpuList = offsets
        .iter()
        .map(|(cpu, _)| *cpu)
        .chain(reference)
        .collect();
    Some(CpuSync {
        at,
        reference: reference.unwrap_or(0),
        offsets,
        unreachable: cpus.without(&reached),
    })
}

/// Calls `attempt` with its time limit. `wasted` adds up the time of the attempts that failed.
fn patiently<T>(wasted: &mut Duration, attempt: impl FnOnce(Duration) -> Option<T>) -> Option<T> {
    let started = Instant::now();
    let result = attempt(if *wasted < TOTAL_PATIENCE {
        PATIENCE
    } else {
        SHORT_PATIENCE
    });
    if result.is_none() {
        *wasted += started.elapsed();
    }
    result
}

/// Scans all CPUs for glitches at once. A CPU on which no thread gets to run gives no scan.
pub fn glitch_scans(cpus: &CpuList) -> Vec<GlitchScan> {
    let scan = |context: &Context| {
        let deadline = Instant::now() + SCAN_TIME;
        let mut scan = GlitchScan {
            cpu: context.cpu,
            ..GlitchScan::default()
        };
        while context.arrive() && (scan.reads == 0 || Instant::now() < deadline) {
            let readings: [Ticks; 1024] = std::array::from_fn(|_| counter::read());
            if affinity::is_on(context.cpu) {
                examine(&readings, &mut scan);
            }
        }
        scan
    };
    let threads: Vec<_> = cpus.iter().map(|cpu| Pinned::spawn(cpu, scan)).collect();
    let deadline = Instant::now() + PATIENCE;
    threads
        .into_iter()
        .filter_map(|thread| thread.wait(deadline))
        .filter(|scan| scan.reads > 0)
        .collect()
}

/// Counts the steps backwards in `readings`. A wrong read, too high or too low, makes one such
/// step, whereas preemption only makes a long step forwards.
fn examine(readings: &[Ticks], scan: &mut GlitchScan) {
    const CONTEXT: usize = 3;
    scan.reads += readings.len() as u64;
    for index in (1..readings.len()).filter(|&index| readings[index] < readings[index - 1]) {
        scan.backward_steps += 1;
        if scan.examples.len() < EXAMPLES {
            scan.examples.push(
                readings[index.saturating_sub(CONTEXT)..readings.len().min(index + CONTEXT)]
                    .to_vec(),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn examined(readings: &[u64]) -> GlitchScan {
        let mut scan = GlitchScan::default();
        examine(
            &readings.iter().copied().map(Ticks).collect::<Vec<_>>(),
            &mut scan,
        );
        scan
    }

    #[test]
    fn preemption_and_a_slow_counter_are_not_glitches() {
        assert_eq!(
            examined(&[10, 10, 11, 9_000_000, 9_000_000, 9_000_001]).backward_steps,
            0
        );
    }

    #[test]
    fn a_wild_read_in_either_direction_is_kept_with_its_neighbours() {
        let scan = examined(&[
            0x7fc,
            0x7fd,
            0x7fe,
            0x7ff,
            0x000,
            0x801,
            0x802,
            0x803,
            1 << 50,
            0x805,
        ]);
        assert_eq!(scan.backward_steps, 2);
        assert_eq!(
            scan.examples[0],
            [0x7fd, 0x7fe, 0x7ff, 0x000, 0x801, 0x802].map(Ticks)
        );
        assert!(scan.examples[1].contains(&Ticks(1 << 50)));
    }
}
