//! Streams observations to an MCAP file.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use mcap::{McapError, WriteOptions, records::MessageHeader, write::NoSeek};

use super::{EVENTS_CHANNEL, FORMAT_VERSION, PROFILE_PREFIX, SAMPLES_CHANNEL, codec};
use crate::recording::observation::Observation;

/// The compression level. Higher levels save two percent, and cannot keep up with many CPUs at a high
/// rate.
const ZSTD_LEVEL: u32 = 6;

/// Hides write errors from the MCAP writer, which cannot be used or even dropped after one.
struct Latch<W> {
    sink: W,
    error: std::sync::Arc<std::sync::OnceLock<io::Error>>,
}

impl<W: Write> Latch<W> {
    fn attempt(&mut self, operation: impl FnOnce(&mut W) -> io::Result<()>) {
        if self.error.get().is_none()
            && let Err(error) = operation(&mut self.sink)
        {
            let _ = self.error.set(error);
        }
    }
}

impl<W: Write> Write for Latch<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|sink| sink.write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(Write::flush);
        Ok(())
    }
}

/// Writes a recording, front to back.
pub struct Writer<W: Write> {
    mcap: mcap::Writer<NoSeek<Latch<W>>>,
    error: std::sync::Arc<std::sync::OnceLock<io::Error>>,
    latest: MessageHeader,
    /// The encoded start observation, until it has been repeated in the second chunk. Everything else
    /// depends on it, so it must survive damage to one chunk.
    start: Option<Vec<u8>>,
}

impl<W: Write> Writer<W> {
    /// Writes the header.
    ///
    /// # Errors
    /// If the sink fails, as with the other methods.
    pub fn new(sink: W) -> io::Result<Self> {
        let error = std::sync::Arc::default();
        // Indexes would grow in memory for as long as the recording runs, and nothing here seeks.
        let options = WriteOptions::new()
            .profile(format!("{PROFILE_PREFIX}{FORMAT_VERSION}"))
            .library(concat!("clockcorr ", env!("CARGO_PKG_VERSION")))
            .disable_seeking(true)
            .compression_threads(0)
            .compression_level(ZSTD_LEVEL)
            .emit_message_indexes(false)
            .emit_chunk_indexes(false);
        let mcap = options
            .create(NoSeek::new(Latch {
                sink,
                error: std::sync::Arc::clone(&error),
            }))
            .map_err(io::Error::other)?;
        let latest = MessageHeader {
            channel_id: 0,
            sequence: 0,
            log_time: 0,
            publish_time: 0,
        };
        let mut writer = Self {
            mcap,
            error,
            latest,
            start: None,
        };
        for (id, topic, encoding) in [
            (EVENTS_CHANNEL, "events", "json"),
            (SAMPLES_CHANNEL, "samples", "clockcorr-samples"),
        ] {
            let added = writer
                .mcap
                .add_channel_with_id(id, 0, topic, encoding, &BTreeMap::new());
            writer.check(added.map(drop))?;
        }
        Ok(writer)
    }

    fn check(&self, result: Result<(), McapError>) -> io::Result<()> {
        match self.error.get() {
            Some(error) => Err(io::Error::new(error.kind(), error.to_string())),
            None => result.map_err(io::Error::other),
        }
    }

    /// Adds an observation to the open chunk.
    ///
    /// # Errors
    /// If the sink fails.
    pub fn write(&mut self, observation: &Observation) -> io::Result<()> {
        let at = match observation {
            Observation::Start(start) => start.at.0,
            Observation::Poll(poll) => poll.at.0,
            _ => 0,
        };
        self.latest.log_time = self.latest.log_time.max(at.try_into().unwrap_or(0));
        if let Observation::Samples(batch) = observation {
            return batch
                .samples
                .chunks(codec::MAX_BATCH)
                .try_for_each(|samples| {
                    self.message(SAMPLES_CHANNEL, &codec::encode(batch, samples))
                });
        }
        let json = serde_json::to_vec(observation)?;
        self.message(EVENTS_CHANNEL, &json)?;
        if matches!(observation, Observation::Start(_)) {
            self.start = Some(json);
        }
        Ok(())
    }

    fn message(&mut self, channel_id: u16, data: &[u8]) -> io::Result<()> {
        let (sequence, publish_time) = (self.latest.sequence.wrapping_add(1), self.latest.log_time);
        self.latest = MessageHeader {
            channel_id,
            sequence,
            publish_time,
            ..self.latest
        };
        let written = self.mcap.write_to_known_channel(&self.latest, data);
        self.check(written)
    }

    /// Closes the open chunk and flushes the sink. What has been flushed survives a crash.
    ///
    /// # Errors
    /// If the sink fails.
    #[cfg(feature = "capture")]
    pub fn flush(&mut self) -> io::Result<()> {
        let flushed = self.mcap.flush();
        self.check(flushed)?;
        self.start
            .take()
            .map_or(Ok(()), |start| self.message(EVENTS_CHANNEL, &start))
    }

    /// Writes the footer.
    ///
    /// # Errors
    /// If the sink fails.
    pub fn finish(mut self) -> io::Result<()> {
        let finished = self.mcap.finish();
        self.check(finished.map(drop))?;
        let Self { mcap, error, .. } = self;
        mcap.into_inner().flush()?;
        error.get().map_or(Ok(()), |error| {
            Err(io::Error::new(error.kind(), error.to_string()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::{Clock, Nanos},
        recording::{
            damage::DamageKind,
            mcap::{FORMAT_1_SAMPLES_CHANNEL, read},
            observation::{Batch, Sample, SampleSource},
        },
    };

    /// Reads a recording whose chunks are all intact, and which has this message in a channel.
    /// Returns how many samples it gave, and its damage.
    fn read_with(channel: u16, message: &[u8]) -> (usize, Option<DamageKind>) {
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        let (id, no_metadata) = (FORMAT_1_SAMPLES_CHANNEL, BTreeMap::new());
        let mcap = &mut writer.mcap;
        (mcap.add_channel_with_id(id, 0, "more", "clockcorr-samples", &no_metadata)).unwrap();
        writer.message(channel, message).unwrap();
        writer.write(&Observation::End { at: Nanos(1) }).unwrap();
        writer.finish().unwrap();
        let mut samples = 0;
        let damage = read(&bytes[..], |observation| {
            if let Observation::Samples(batch) = observation {
                samples += batch.samples.len();
            }
        });
        (samples, damage.unwrap().map(|damage| damage.kind))
    }

    #[test]
    fn a_batch_that_cannot_be_decoded_in_full_is_damage_in_either_channel() {
        let batch = Batch {
            clock: Clock::Tai,
            source: SampleSource::User,
            samples: vec![Sample::default(); 2],
        };
        let whole = codec::encode(&batch, &batch.samples);
        let cut_short = whole[..whole.len() - 1].to_vec();
        let mut unknown_clock = whole.clone();
        unknown_clock[8] = b'?';
        // The column of CPUs loses its second value to the column after it.
        let mut uneven = whole.clone();
        (uneven[3], uneven[4]) = (uneven[3] - 2, uneven[4] + 2);
        for channel in [SAMPLES_CHANNEL, FORMAT_1_SAMPLES_CHANNEL] {
            assert_eq!(read_with(channel, &whole), (2, None));
            for message in [&cut_short, &unknown_clock, &uneven, &Vec::new()] {
                assert_eq!(read_with(channel, message), (0, Some(DamageKind::Corrupt)));
            }
        }
    }
}
