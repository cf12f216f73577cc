//! Small perf.data files, laid out by hand from perf's own description of its format.

/// The times of a file's first and last samples, as they are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleTimes {
    /// The first.
    pub min: i64,
    /// The last.
    pub max: i64,
}

/// The contents of a perf.data file, which [`Self::bytes`] lays out.
#[derive(Clone, Debug, Default)]
pub struct PerfFile {
    /// Whether it has the form that perf writes to a pipe.
    pub is_pipe: bool,
    /// Samples go into zstd records.
    pub is_compressed: bool,
    /// Its `OSRELEASE` feature.
    pub kernel: &'static str,
    /// The `clockid` of its event.
    pub clock_id: Option<u32>,
    /// The times of its first and last samples.
    pub span: SampleTimes,
    /// The words of a `TIME_CONV` record: three or six of them.
    pub time_conv: Vec<u64>,
    /// The wall time at the start of the span, for `CLOCK_DATA`.
    pub wall_ns: Option<i64>,
    /// The type of a hardware trace.
    pub trace: Option<u64>,
    /// The type and the words of each record that follows the samples.
    pub more_records: Vec<(u32, Vec<u64>)>,
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    [
        &kind.to_le_bytes()[..],
        &[0, 0],
        &(8 + body.len() as u16).to_le_bytes(),
        body,
    ]
    .concat()
}

/// The little-endian word at an offset.
pub fn word(bytes: &[u8], at: u64) -> u64 {
    u64::from_le_bytes(
        *bytes[at as usize..]
            .first_chunk()
            .expect("the word is inside the file"),
    )
}

impl PerfFile {
    /// Samples have an IP, a TID and a time.
    fn attribute(&self) -> Vec<u8> {
        let mut attribute = [0; 16];
        (attribute[0], attribute[3]) = (128 << 32 | 1, 0b111);
        attribute[5] = 1 << 18 | u64::from(self.clock_id.is_some()) << 25;
        attribute[11] = u64::from(self.clock_id.unwrap_or(0)) << 32;
        words(&attribute)
    }

    /// The records, and where among them the trace is.
    fn records(&self) -> (Vec<u8>, u64) {
        let mut records = if self.time_conv.is_empty() {
            Vec::new()
        } else {
            record(79, &words(&self.time_conv))
        };
        records.extend(
            self.trace
                .iter()
                .flat_map(|&kind| record(70, &words(&[kind]))),
        );
        let times = [
            self.span.min,
            self.span.min.midpoint(self.span.max),
            self.span.max,
        ];
        let samples = times
            .map(|time| record(9, &words(&[0x40_0000, 7 << 32 | 7, time as u64])))
            .concat();
        if self.is_compressed {
            let stream = zstd::bulk::compress(&samples, 1).expect("anything compresses");
            records.extend(stream.chunks(20).flat_map(|part| record(81, part)));
        } else {
            records.extend(samples);
        }
        for (kind, body) in &self.more_records {
            records.extend(record(*kind, &words(body)));
        }
        let trace_at = records.len() as u64;
        // The trace's bytes look like TIME_CONV records, to catch a reader that fails to skip them.
        let payload = record(79, &words(&[1, 1, 1]));
        records.extend(
            self.trace
                .iter()
                .flat_map(|_| [record(71, &words(&[32, 0, 0, 0, 0])), payload.clone()].concat()),
        );
        (records, trace_at)
    }

    /// The file's bytes.
    pub fn bytes(&self) -> Vec<u8> {
        const DATA_AT: u64 = 104 + 8 + 144;
        let (records, trace_at) = self.records();
        let mut features = vec![(
            4,
            [
                &60u32.to_le_bytes()[..],
                format!("{:\0<60}", self.kernel).as_bytes(),
            ]
            .concat(),
        )];
        features.extend(
            self.trace
                .filter(|_| !self.is_pipe)
                .map(|_| (18, words(&[1, DATA_AT + trace_at, 48]))),
        );
        let clock_data = |wall: i64| {
            words(&[
                u64::from(self.clock_id.unwrap_or(0)) << 32 | 1,
                wall as u64,
                self.span.min as u64,
            ])
        };
        features.extend(self.wall_ns.map(|wall| (29, clock_data(wall))));

        let mut bytes = b"PERFILE2".to_vec();
        if self.is_pipe {
            bytes.extend(
                [
                    words(&[16]),
                    record(64, &[self.attribute(), words(&[1])].concat()),
                ]
                .concat(),
            );
            bytes.extend(
                features
                    .iter()
                    .flat_map(|(id, body)| record(80, &[&words(&[*id])[..], body].concat())),
            );
            return [bytes, records].concat();
        }
        let bitmap = features.iter().map(|(id, _)| 1 << id).sum();
        bytes.extend(words(&[
            104,
            144,
            112,
            144,
            DATA_AT,
            records.len() as u64,
            0,
            0,
            bitmap,
            0,
            0,
            0,
        ]));
        bytes.extend([words(&[1]), self.attribute(), words(&[104, 8]), records].concat());
        let mut offset = (bytes.len() + 16 * features.len()) as u64;
        for (_, body) in &features {
            bytes.extend(words(&[offset, body.len() as u64]));
            offset += body.len() as u64;
        }
        bytes.extend(features.into_iter().flat_map(|(_, body)| body));
        bytes
    }
}
