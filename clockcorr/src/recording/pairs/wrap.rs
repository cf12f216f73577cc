//! Unwraps the counter column of a table, for a counter that wraps to zero.

use super::{TableOptions, order::steps};
use crate::{
    base::{Ticks, arithmetic::round, error::ReadError, stats::median},
    recording::observation::Sample,
};

/// Adds the lost multiples of the modulus back to each counter value. The number of wraps between two
/// rows is the one that best fits the time between them, at the median rate between neighbouring rows.
/// The declared frequency, if any, settles the wraps while that rate is measured.
pub fn unwrap(rows: &mut [Sample], options: &TableOptions) -> Result<(), ReadError> {
    let Some(modulus) = options.modulus() else {
        return Ok(());
    };
    if let Some(&Sample { counter, .. }) = rows.iter().find(|row| row.counter.0 >= modulus) {
        return Err(match options.counter_bits {
            Some(bits) => ReadError::CounterTooWide { counter, bits },
            None => ReadError::CounterPastWrap {
                counter,
                wrap: modulus,
            },
        });
    }
    let modulus = i128::from(modulus);
    let elapsed_ns = |a: &Sample, b: &Sample| b.before.since(a.before).as_f64();
    let ticks = |a: &Sample, b: &Sample, ticks_per_ns: Option<f64>| {
        let step = b.counter.since(a.counter).rem_euclid(modulus);
        let expected = ticks_per_ns.map_or(step as f64, |rate| elapsed_ns(a, b) * rate);
        step + i128::from(round((expected - step as f64) / modulus as f64)) * modulus
    };
    let declared = options.counter_hz.map(|hz| hz / 1e9);
    let rates = steps(rows).map(|(a, b)| ticks(a, b, declared) as f64 / elapsed_ns(a, b));
    let ticks_per_ns = median(rates.filter(|rate| rate.is_finite())).or(declared);

    let mut previous = rows[0];
    let mut total = i128::from(previous.counter.0);
    for row in rows {
        total += ticks(&previous, row, Some(ticks_per_ns.unwrap_or(0.0)));
        // A step back past zero is a reset, not a wrap undone.
        total += if total < 0 { modulus } else { 0 };
        previous = *row;
        row.counter = Ticks(total.try_into().map_err(|_| ReadError::CounterOverflow)?);
    }
    Ok(())
}
