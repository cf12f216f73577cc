//! Streams observations to an MCAP file.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use mcap::{McapError, WriteOptions, records::MessageHeader, write::NoSeek};

use super::{EVENTS_CHANNEL, FORMAT_VERSION, PROFILE_PREFIX, SAMPLES_CHANNEL, codec};
use crate::recording::observation::Observation;

/// Higher levels gain two percent, and could not keep up with many CPUs at a high rate.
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
    /// Everything else depends on the start observation, so the next chunk has it again.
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
