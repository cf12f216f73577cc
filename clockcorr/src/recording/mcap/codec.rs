//! The compact binary encoding of a batch of samples in a recording.
//!
//! The samples are stored as five columns: CPU, counter, `before`, `after - before` and `at`. Each
//! value is stored as its difference from a prediction, zigzag- and LEB128-coded. All arithmetic wraps,
//! so any samples at all come back exactly.

use integer_encoding::{VarInt, VarIntWriter};

use crate::{
    base::{Nanos, Ticks, cpus::MAX_CPUS},
    recording::observation::{Batch, Sample, SampleSource},
};

/// The most samples in one batch.
pub const MAX_BATCH: usize = 1 << 16;

const SOURCES: [SampleSource; 3] = [
    SampleSource::Probe,
    SampleSource::ProbeClockOnly,
    SampleSource::User,
];
const COLUMNS: usize = 5;

fn put(bytes: &mut Vec<u8>, value: i64) {
    bytes.write_varint(value).expect("a vector takes any bytes");
}

#[inline]
fn take(bytes: &mut &[u8]) -> Option<i64> {
    // Most values take one byte, and the general way is many times slower for them.
    let (value, length) = match **bytes {
        [byte @ ..0x80, ..] => (i64::from(byte >> 1) ^ -i64::from(byte & 1), 1),
        _ => i64::decode_var(bytes)?,
    };
    *bytes = &bytes[length..];
    Some(value)
}

/// Predicts each sample from those before it in the batch.
struct Predictor {
    /// Nanoseconds per tick, times 2^32.
    slope: i64,
    previous: Sample,
    /// Each CPU's latest counter value, and the step that led to it.
    cpus: Vec<Option<(u64, u64)>>,
}

impl Predictor {
    fn new(slope: i64) -> Self {
        Self {
            slope,
            previous: Sample::default(),
            cpus: Vec::new(),
        }
    }

    #[inline]
    fn counter(&self, cpu: u16) -> u64 {
        let own = self.cpus.get(usize::from(cpu)).copied().flatten();
        own.map_or(self.previous.counter.0, |(latest, step)| {
            latest.wrapping_add(step)
        })
    }

    #[inline]
    #[expect(
        clippy::cast_possible_truncation,
        reason = "a bad prediction only costs bytes"
    )]
    fn before(&self, counter: u64) -> i64 {
        let ticks = counter.wrapping_sub(self.previous.counter.0).cast_signed();
        self.previous
            .before
            .0
            .wrapping_add(((i128::from(ticks) * i128::from(self.slope)) >> 32) as i64)
    }

    #[inline]
    fn at(&self, before: i64) -> i64 {
        before.wrapping_add(self.previous.at.0.wrapping_sub(self.previous.before.0))
    }

    #[inline]
    fn learn(&mut self, sample: Sample) {
        let cpu = usize::from(sample.cpu);
        if cpu >= self.cpus.len() {
            self.cpus.resize(cpu + 1, None);
        }
        let step = self.cpus[cpu].map_or(0, |(latest, _)| sample.counter.0.wrapping_sub(latest));
        self.cpus[cpu] = Some((sample.counter.0, step));
        self.previous = sample;
    }
}

/// Encodes `samples`, which are at most [`MAX_BATCH`] of the samples of `batch`.
pub fn encode(batch: &Batch, samples: &[Sample]) -> Vec<u8> {
    let slope = samples
        .first()
        .zip(samples.last())
        .and_then(|(first, last)| {
            let scaled = (i128::from(last.before.since(first.before).0) << 32)
                .checked_div(last.counter.since(first.counter))?;
            i64::try_from(scaled).ok()
        });
    let mut predictor = Predictor::new(slope.unwrap_or(0));
    let mut columns: [Vec<u8>; COLUMNS] = Default::default();
    for sample in samples {
        let differences = [
            i64::from(sample.cpu) - i64::from(predictor.previous.cpu),
            sample
                .counter
                .0
                .wrapping_sub(predictor.counter(sample.cpu))
                .cast_signed(),
            sample
                .before
                .0
                .wrapping_sub(predictor.before(sample.counter.0)),
            sample.after.0.wrapping_sub(sample.before.0),
            sample.at.0.wrapping_sub(predictor.at(sample.before.0)),
        ];
        columns
            .iter_mut()
            .zip(differences)
            .for_each(|(column, difference)| put(column, difference));
        predictor.learn(*sample);
    }

    let name = batch.clock.to_string();
    let source = SOURCES
        .iter()
        .position(|source| *source == batch.source)
        .unwrap_or_default();
    let mut bytes = Vec::new();
    put(&mut bytes, predictor.slope);
    for number in [source, name.len()]
        .into_iter()
        .chain(columns.iter().map(Vec::len))
    {
        put(&mut bytes, (number as u64).cast_signed());
    }
    bytes.extend(name.as_bytes());
    bytes.extend(columns.concat());
    bytes
}

/// Decodes a batch, or returns `None` if the bytes are not a whole one.
pub fn decode(mut bytes: &[u8]) -> Option<Batch> {
    let mut predictor = Predictor::new(take(&mut bytes)?);
    let mut numbers = [0usize; 2 + COLUMNS];
    for number in &mut numbers {
        *number = take(&mut bytes)?.try_into().ok()?;
    }
    let [source, lengths @ ..] = numbers;
    let [name, cpus, counters, befores, widths, ats] =
        lengths.map(|length| bytes.split_off(..length));
    let clock = str::from_utf8(name?).ok()?.parse().ok()?;
    let (mut cpus, mut counters, mut befores, mut widths, mut ats) =
        (cpus?, counters?, befores?, widths?, ats?);

    let mut samples = Vec::with_capacity(cpus.len().min(MAX_BATCH));
    while !cpus.is_empty() && samples.len() < MAX_BATCH {
        let cpu = u16::try_from(take(&mut cpus)?.checked_add(predictor.previous.cpu.into())?)
            .ok()
            .filter(|&cpu| cpu < MAX_CPUS)?;
        let counter = predictor
            .counter(cpu)
            .wrapping_add_signed(take(&mut counters)?);
        let before = predictor.before(counter).wrapping_add(take(&mut befores)?);
        let after = Nanos(before.wrapping_add(take(&mut widths)?));
        let at = Nanos(predictor.at(before).wrapping_add(take(&mut ats)?));
        let sample = Sample {
            cpu,
            counter: Ticks(counter),
            before: Nanos(before),
            after,
            at,
        };
        predictor.learn(sample);
        samples.push(sample);
    }
    let columns = [cpus, counters, befores, widths, ats];
    let is_all_read = columns.iter().all(|column| column.is_empty());
    is_all_read.then_some(Batch {
        clock,
        source: *SOURCES.get(source)?,
        samples,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::Clock;

    proptest! {
        #[test]
        fn any_samples_come_back_exactly(
            rows in prop::collection::vec((0..MAX_CPUS, any::<(u64, i64, i64, i64)>()), 0..40),
        ) {
            let sample = |&(cpu, (counter, before, after, at))| Sample {
                cpu,
                counter: Ticks(counter),
                before: Nanos(before),
                after: Nanos(after),
                at: Nanos(at),
            };
            let batch = Batch {
                clock: Clock::Ptp(3),
                source: SampleSource::User,
                samples: rows.iter().map(sample).collect(),
            };
            let bytes = encode(&batch, &batch.samples);
            prop_assert_eq!(decode(&bytes[..bytes.len() - 1]), None);
            prop_assert_eq!(decode(&bytes), Some(batch));
        }

        #[test]
        fn mangled_bytes_decode_to_nothing_or_to_samples_that_can_be_written(
            edits in prop::collection::vec((0..200usize, any::<u8>()), 1..5),
        ) {
            let sample = |index: u32| Sample {
                cpu: 1,
                counter: Ticks(9 << index),
                before: Nanos(4 << index),
                ..Sample::default()
            };
            let batch = Batch {
                clock: Clock::Perf,
                source: SampleSource::User,
                samples: (0..30).map(sample).collect(),
            };
            let mut bytes = encode(&batch, &batch.samples);
            for (at, byte) in edits {
                bytes[at] = byte;
            }
            if let Some(batch) = decode(&bytes) {
                prop_assert_eq!(decode(&encode(&batch, &batch.samples)), Some(batch));
            }
        }
    }
}
