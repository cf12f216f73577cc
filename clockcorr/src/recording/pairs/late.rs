//! Bare times that were stamped far too late, or too early. Such a row gets a bracket that reaches
//! to where the rows around it put the clock, so it is neither believed nor thrown away. The
//! bracket grows on both sides, so that its middle stays the time that the table gives.

use super::lanes::Lanes;
use crate::{base::Span, recording::observation::Sample};

/// The rows that one median stands for.
const BLOCK: std::ops::RangeInclusive<usize> = 3..=32;
const FEWEST_BLOCKS: usize = 8;
/// A row is off from this share of its reach on, since the predictions err as well.
const OFF: f64 = 0.5;
/// At an end, a row may be late or follow a step. Up to this many brackets off, it is taken as late.
const LATE_AT_AN_END: f64 = 64.0;
/// This many rows in a row that come at over twice the counter's pace had been queued.
const QUEUED_ROWS: usize = 3;

/// A row's counter, and its time less what the usual rate makes of that.
#[derive(Clone, Copy)]
struct Lead {
    ticks: f64,
    ns: f64,
}

impl Lead {
    fn towards(self, other: Self, ticks: f64) -> f64 {
        self.ns + (other.ns - self.ns) * (ticks - self.ticks) / (other.ticks - self.ticks)
    }
}

/// A row that is off, by this much later.
struct Stray {
    place: usize,
    ns: f64,
    is_at_an_end: bool,
}

/// `reach_ns` is what every row will get to either side.
pub fn widen(rows: &mut [Sample], lanes: &Lanes, ns_per_tick: f64, reach_ns: f64) {
    let mut strays = Vec::new();
    for lane in &lanes.0 {
        let runs_on = |&a: &usize, &b: &usize| rows[a].counter <= rows[b].counter;
        for stretch in lane.chunk_by(runs_on) {
            find_strays(rows, stretch, ns_per_tick, reach_ns, &mut strays);
        }
    }
    let inside = strays.iter().filter(|stray| !stray.is_at_an_end);
    let latest_ns = inside.fold(LATE_AT_AN_END * reach_ns, |most, stray| {
        most.max(stray.ns.abs())
    });
    strays.retain(|stray| stray.ns.abs() <= latest_ns);
    // The fit names a single one that is far off as a bad read.
    if let [only] = &strays[..]
        && only.ns.abs() > LATE_AT_AN_END * reach_ns
    {
        strays.clear();
    }
    for lane in &lanes.0 {
        widen_queued(rows, lane, ns_per_tick, reach_ns);
    }
    for Stray { place, ns, .. } in strays {
        rows[place] = rows[place].widened(Span::rounded(ns.abs()));
    }
}

/// A row is off if it is beyond all that the medians of the blocks on both sides predict. After a
/// step, and on a bend, some prediction agrees with it.
fn find_strays(
    rows: &[Sample],
    places: &[usize],
    ns_per_tick: f64,
    reach_ns: f64,
    strays: &mut Vec<Stray>,
) {
    let first = &rows[places[0]];
    let lead = |&place: &usize| {
        let ticks = rows[place].counter.ticks_since(first.counter);
        let ns = rows[place].before.since(first.before).as_f64() - ticks * ns_per_tick;
        Lead { ticks, ns }
    };
    let size = (places.len() / FEWEST_BLOCKS).clamp(*BLOCK.start(), *BLOCK.end());
    let median = |block: &[usize]| {
        let mut leads: Vec<f64> = block.iter().map(|place| lead(place).ns).collect();
        Lead {
            ticks: lead(&block[size / 2]).ticks,
            ns: *leads.select_nth_unstable_by(size / 2, f64::total_cmp).1,
        }
    };
    let medians: Vec<Lead> = places.chunks_exact(size).map(median).collect();

    for (index, block) in places.chunks(size).enumerate() {
        let before = |by: usize| medians.get(index.checked_sub(by)?).copied();
        let after = |by: usize| medians.get(index + by).copied();
        let lines = [
            before(2).zip(before(1)),
            before(1).zip(after(1)),
            after(1).zip(after(2)),
        ];
        for place in block {
            let Lead { ticks, ns } = lead(place);
            let carried = [before(1), after(1)]
                .into_iter()
                .flatten()
                .map(|lead| lead.ns);
            let by_lines = lines
                .iter()
                .flatten()
                .map(|(one, other)| one.towards(*other, ticks));
            let offs = carried.chain(by_lines).map(|predicted| ns - predicted);
            let (least, most) = offs.fold((f64::NAN, f64::NAN), |(least, most), off| {
                (least.min(off), most.max(off))
            });
            if least > OFF * reach_ns || most < -OFF * reach_ns {
                // It reaches to the line between its neighbours, or else to the nearest prediction.
                let nearest = if least > 0.0 { least } else { most };
                let by_chord = lines[1].map(|(one, other)| ns - one.towards(other, ticks));
                strays.push(Stray {
                    place: *place,
                    ns: by_chord.filter(|ns| ns.is_finite()).unwrap_or(nearest),
                    is_at_an_end: lines[1].is_none(),
                });
            }
        }
    }
}

/// After a stall, what has piled up is stamped in a rush. Each of those rows happened about as long
/// before the last of them as the counter says.
fn widen_queued(rows: &mut [Sample], lane: &[usize], ns_per_tick: f64, reach_ns: f64) {
    let due_ns = |a: &Sample, b: &Sample| b.counter.ticks_since(a.counter) * ns_per_tick;
    let is_rushed = |&a: &usize, &b: &usize| {
        let taken_ns = rows[b].after.since(rows[a].after).as_f64();
        (0.0..due_ns(&rows[a], &rows[b]) / 2.0).contains(&taken_ns)
    };
    let queues = lane
        .chunk_by(is_rushed)
        .filter(|queue| queue.len() > QUEUED_ROWS);
    for queue in queues.collect::<Vec<_>>() {
        let last = rows[queue[queue.len() - 1]];
        for &place in queue {
            let row = &mut rows[place];
            let due = last.after.plus(-Span::rounded(due_ns(row, &last)));
            if row.after.since(due).as_f64() > reach_ns {
                *row = row.widened(row.after.since(due));
                row.at = due;
            }
        }
    }
}
