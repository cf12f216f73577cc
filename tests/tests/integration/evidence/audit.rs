//! Holds a model of a simulated log against its truth. What is checked depends on the log alone, and
//! never on what the product makes of it.

use clockcorr::{Clock, Converted, Converter, Model};
use clockcorr_tests::{
    json::Report,
    sim::log::{Logged, Row, Stamps, Upset},
    yardstick,
};

/// Where between two rows the truth is asked for.
const PROBES: [f64; 4] = [0.0, 0.23, 0.5, 0.81];

/// The least that docs/model.md takes the spread to be, as a multiple of the changes of rate nearby.
const LEAST_MARGIN: f64 = 1.25;

#[derive(Debug)]
pub struct Audit {
    pub report: Report,
    /// Values outside their bound.
    pub complaints: Vec<String>,
    /// Values that are near no jump, and were refused all the same.
    pub needless_refusals: Vec<String>,
    /// Both sorted, in nanoseconds. For a log of bare times, the bounds are the estimates.
    pub errors: Vec<u64>,
    pub bounds: Vec<u64>,
    /// Of the [`PROBES`], those that were refused or were denied a bound.
    pub refused: usize,
    /// Those of the latter that are near no jump.
    estimated: usize,
    /// Values outside their bound where the clock did more than the rows can show.
    pub beyond_the_limit: usize,
}

impl Audit {
    pub fn of(logged: &Logged) -> Self {
        Self::of_model(logged, &logged.model())
    }

    pub fn of_model(logged: &Logged, model: &Model) -> Self {
        let mut audit = Self {
            report: Report::parse(model.report_json().as_bytes()),
            complaints: Vec::new(),
            needless_refusals: Vec::new(),
            errors: Vec::new(),
            bounds: Vec::new(),
            refused: 0,
            estimated: 0,
            beyond_the_limit: 0,
        };
        for cpu in 0..logged.log.cpus {
            let converter = match model.converter(Clock::Monotonic, Some(cpu)) {
                Ok(converter) => converter,
                Err(error) => {
                    audit.complaints.push(error.to_string());
                    continue;
                }
            };
            let rows: Vec<&Row> = logged.rows.iter().filter(|row| row.cpu == cpu).collect();
            for [row, next] in rows.array_windows() {
                audit.ask_for_row(logged, &converter, row);
                for along in PROBES {
                    audit.ask(logged, &converter, row.t + along * (next.t - row.t), cpu);
                }
            }
            // A step is hardest to cover right before it and right after.
            let (sampled, refused) = (rows[0].t..rows[rows.len() - 1].t, audit.refused);
            let upsets = logged.log.upsets.iter();
            for t in upsets.flat_map(|(at, _)| [at - 1.0, at + 1.0]) {
                if sampled.contains(&t) {
                    audit.ask(logged, &converter, t, cpu);
                }
            }
            audit.refused = refused;
        }
        audit.errors.sort_unstable();
        audit.bounds.sort_unstable();
        audit
    }

    /// The invariant: what a row's counter converts to meets its bracket.
    fn ask_for_row(&mut self, logged: &Logged, converter: &Converter, row: &Row) {
        let Ok(time) = converter.time(row.counter) else {
            return;
        };
        let after = row.after.0 + logged.log.clock_step;
        let miss = (row.before.0 - time.value.0).max(time.value.0 - after);
        let is_bracket = matches!(logged.log.stamps, Stamps::Brackets { .. });
        if is_bracket && !row.is_bad && miss > 0 && miss.unsigned_abs() > time.bound_ns {
            self.complain(logged, row.t, &format!("{time:?} misses {row:?}"));
        }
    }

    fn ask(&mut self, logged: &Logged, converter: &Converter, t: f64, cpu: u16) {
        let (counter, time) = (logged.counter(t, cpu), logged.time(t));
        let row = t / logged.log.period;
        let excused_ns = by_false_brackets(logged, t);
        match converter
            .time(counter)
            .map(|own| (own, claimed_ns(logged, &own)))
        {
            Ok((answer, Some(bound_ns))) => {
                let error = answer.value.0.abs_diff(time.0);
                if error as f64 > bound_ns as f64 + excused_ns {
                    self.complain(logged, t, &format!("{error} ns off: {answer:?}"));
                }
                self.errors.push(error);
                self.bounds.push(bound_ns);
            }
            refusal => {
                self.refused += 1;
                // Two rows between breaks show no rate, so a few such gaps may have only an estimate.
                let is_elsewhere = !is_near_a_jump(logged, t);
                self.estimated += usize::from(is_elsewhere && refusal.is_ok());
                let most = 2 * PROBES.len() * usize::from(logged.log.cpus);
                if is_elsewhere && (refusal.is_err() || self.estimated > most) {
                    self.needless_refusals
                        .push(format!("at row {row:.2}: {refusal:?}"));
                }
            }
        }
        if let Ok(answer) = converter.counter(time) {
            // The counter is read a part of a tick before `t`.
            let ticks = answer.value.0.abs_diff(counter.0).saturating_sub(1);
            let error = ticks as f64 / logged.log.hz * 1e9;
            if error > (answer.bound_ns as f64 + by_repetition(logged, t)) * 1.001 + excused_ns {
                self.complain(logged, t, &format!("{error} ns off: {answer:?}"));
            }
        }
    }

    fn complain(&mut self, logged: &Logged, t: f64, complaint: &str) {
        if is_within_the_limit(logged, t) {
            self.complaints
                .push(format!("at row {:.2}, {complaint}", t / logged.log.period));
        } else {
            self.beyond_the_limit += 1;
        }
    }

    pub fn median_bound(&self) -> u64 {
        self.bounds[self.bounds.len() / 2]
    }

    pub fn worst_error(&self) -> u64 {
        self.errors[self.errors.len() - 1]
    }

    /// Every value is within its bound, and none is refused except at a jump.
    #[track_caller]
    pub fn assert_true(&self) -> &Self {
        assert_eq!(self.needless_refusals.first(), None);
        assert!(
            self.complaints.is_empty() && self.beyond_the_limit == 0 && !self.bounds.is_empty(),
            "{} complaints, such as {:?}\n{}",
            self.complaints.len(),
            self.complaints.first(),
            self.report.digest()
        );
        self
    }
}

/// The bound of a log with brackets. One of bare times must have an estimate and no bound.
fn claimed_ns<T: std::fmt::Debug>(logged: &Logged, answer: &Converted<T>) -> Option<u64> {
    let bound_ns = Some(answer.bound_ns).filter(|&ns| ns != u64::MAX);
    if logged.has_brackets() {
        return bound_ns;
    }
    let is_bare = !matches!(logged.log.stamps, Stamps::Brackets { .. });
    assert!(!(is_bare && bound_ns.is_some()), "{answer:?}");
    bound_ns.or(answer.estimate_ns)
}

/// Whether the clock kept to the limit that docs/model.md states, around a time: it left the chord between
/// two rows by no more than the least margin allows, and made no step that brackets and wander can hide.
fn is_within_the_limit(logged: &Logged, t: f64) -> bool {
    let log = &logged.log;
    let Stamps::Brackets { reach, .. } = log.stamps else {
        return true;
    };
    // An interrupted row shows nothing of the rate.
    let is_plain = |row: &&Row| (row.after.0 - row.before.0 - log.clock_step) as f64 <= 2.0 * reach;
    let rows: Vec<Row> = logged.rows.iter().filter(is_plain).copied().collect();
    let gap = rows
        .partition_point(|row| row.t <= t)
        .clamp(1, rows.len() - 1)
        - 1;
    let (from, to) = (&rows[gap], &rows[gap + 1]);
    let ticks_ns = 2.0 * log.counter_step as f64 * 1e9 / log.hz + log.clock_step as f64;
    // Past the last plain row, only the interrupted ones can show a step.
    let beyond = logged.rows.iter().filter(|row| t > to.t && row.t > to.t);
    let widths = [from, to]
        .into_iter()
        .chain(beyond)
        .map(|row| row.after.0 - row.before.0);
    let width_ns = widths.fold(0, i64::max) as f64 + ticks_ns;
    let has_hidden_step = |wander_ns: f64| {
        log.upsets.iter().any(|&(at, upset)| {
            let (Upset::Step(ns) | Upset::CounterJump(ns)) = upset else {
                return false;
            };
            let is_here = (from.t - 2.0 * width_ns..to.t + 2.0 * width_ns).contains(&at);
            is_here && ns.abs() < 2.0 * (width_ns + wander_ns)
        })
    };
    // A table's rows cannot show a counter's step if they keep time with it, nor that a jump in a hole
    // was the counter's.
    let of_one_cpu = logged.rows.iter().filter(|row| row.cpu == from.cpu);
    let counters: Vec<u64> = of_one_cpu.map(|row| row.counter.0).collect();
    let mut advances = counters
        .array_windows()
        .map(|[old, new]| new.abs_diff(*old));
    let pace = advances.clone().min().unwrap_or(0).max(1);
    let keeps_time =
        log.counter_step > 1 && pace > log.counter_step && advances.all(|own| own % pace == 0);
    let goes_back_here = |&(at, upset): &(f64, Upset)| {
        matches!(upset, Upset::CounterJump(ns) if ns < 0.0) && (from.t..to.t).contains(&at)
    };
    let is_hole = to.t - from.t > 4.0 * log.period;
    if keeps_time || (is_hole && log.upsets.iter().any(goes_back_here)) {
        return false;
    }
    let along = (t - from.t) / (to.t - from.t);
    let chord = (1.0 - along) * logged.gain(from.t) + along * logged.gain(to.t);
    // The plain rule needs a counter that rises from each row to the next. Nor does anything beyond a
    // jump of more than a gap's length speak for this gap.
    let is_jump_between = |a: &Row, b: &Row, &(at, upset): &(f64, Upset)| {
        matches!(upset, Upset::Step(ns) | Upset::CounterJump(ns) if ns.abs() > b.t - a.t)
            && (a.t..b.t).contains(&at)
            && a.t.total_cmp(&from.t).is_ne()
    };
    let rises = |a: &Row, b: &Row| {
        a.counter < b.counter && !log.upsets.iter().any(|own| is_jump_between(a, b, own))
    };
    let first = (1..=gap)
        .rfind(|&row| !rises(&rows[row - 1], &rows[row]))
        .unwrap_or(0);
    let rising = rows[first..].chunk_by(rises).next().unwrap_or_default();
    if rising.len() < (gap - first + 2).max(3) {
        return !has_hidden_step(0.0);
    }
    let [_, nearby_ns] = yardstick::changes(rising, gap - first);
    // A change of rate in the very gap of a step can undo it.
    let gained = |start: f64| logged.gain(start + to.t - from.t) - logged.gain(start);
    let turned_ns = [2.0 * from.t - to.t, to.t].map(|start| (gained(start) - gained(from.t)).abs());
    !has_hidden_step(turned_ns.into_iter().fold(nearby_ns, f64::max))
        && (logged.gain(t) - chord).abs() <= LEAST_MARGIN * nearby_ns / 4.0
}

/// A bound assumes true brackets. So a bad read may add its size, in the gaps that it can be an end of.
fn by_false_brackets(logged: &Logged, t: f64) -> f64 {
    let reach = 9 * usize::from(logged.log.cpus);
    let place = logged.rows.partition_point(|row| row.t < t);
    let nearby = &logged.rows[place.saturating_sub(reach)..logged.rows.len().min(place + reach)];
    let sizes = logged.log.upsets.iter().map(|(_, upset)| match upset {
        Upset::BadRead(ns) if nearby.iter().any(|row| row.is_bad) => ns.abs(),
        _ => 0.0,
    });
    sizes.sum()
}

/// A time that the clock showed twice has two true counter values, this far apart.
fn by_repetition(logged: &Logged, t: f64) -> f64 {
    let sizes = logged.log.upsets.iter().map(|&(at, upset)| match upset {
        Upset::Step(ns) if (t - at).abs() <= -ns => -ns,
        _ => 0.0,
    });
    sizes.sum()
}

/// Whether the rows cannot tell which side of a jump `t` is on, or the counter had its value twice.
/// A bad read among the rows at an end is a jump for all that anyone can tell.
fn is_near_a_jump(logged: &Logged, t: f64) -> bool {
    let log = &logged.log;
    let place = |t: f64| logged.rows.partition_point(|row| row.t < t);
    let rows_of_doubt = match log.stamps {
        Stamps::Brackets { interrupted, .. } if interrupted > 0.0 => 12,
        _ => 3,
    } * usize::from(log.cpus)
        * ((log.counter_step as f64 * 1e9 / log.hz).max(log.clock_step as f64) / log.period).ceil()
            as usize;
    // A small step cannot be told from a counter that lost as much.
    let cycle = (log.period * f64::from(log.cpus)).max(3e9 / log.hz);
    log.upsets.iter().any(|&(at, upset)| {
        let widened = |row: usize| logged.rows[row.min(logged.rows.len() - 1)].t;
        let unsampled = widened(place(at)) - widened(place(at).saturating_sub(1));
        let twice_ns = match upset {
            Upset::CounterJump(ns) => (-ns).max(0.0),
            Upset::Step(ns) if ns.abs() > 5.0 * cycle.max(unsampled) => 0.0,
            Upset::Step(ns) | Upset::BadRead(ns) => ns.abs(),
        };
        // A slow counter shows its rate, and so the size of a jump, only over many ticks.
        let twice_ns = twice_ns + 16e9 / log.hz;
        let (first, last) = (place(at - twice_ns), place(at + twice_ns));
        let (from, to) = (first.saturating_sub(rows_of_doubt), last + rows_of_doubt);
        let slack = unsampled;
        (widened(from) - slack..=widened(to) + slack).contains(&t)
    })
}
