//! Makes a trace's times those of a clock that is wrong in a known way.

use super::record;
use crate::{SECOND, run::Scratch, timeline::merged};

/// The original length of a capture's first packet, once the packets are numbered by their lengths.
const FIRST_LENGTH: u32 = 1_000_000;

/// The faults of a clock. Moments are shares of the trace's duration.
#[derive(Clone, Copy, Debug, Default)]
pub struct Distortion {
    /// How far it is ahead at the start, in nanoseconds.
    pub offset_ns: i64,
    /// How much too fast it runs, as a share.
    pub rate: f64,
    /// The start and the end of a slew, and what that adds to the rate.
    pub slew: (f64, f64, f64),
    /// The moment of a step, and its nanoseconds.
    pub step: (f64, i64),
}

/// Returns the time and the bytes of each packet of a little-endian pcap file in nanoseconds.
pub fn packets_of(capture: &[u8]) -> Vec<(i64, &[u8])> {
    assert_eq!(capture[..4], 0xa1b2_3c4d_u32.to_le_bytes());
    let (mut packets, mut rest) = (Vec::new(), &capture[24..]);
    while let Some((head, after)) = rest.split_first_chunk::<16>() {
        let number = |index: usize| u32::from_le_bytes(head.as_chunks().0[index]);
        let (frame, later) = after.split_at(number(2) as usize);
        packets.push((i64::from(number(0)) * SECOND + i64::from(number(1)), frame));
        rest = later;
    }
    packets
}

impl Distortion {
    /// An offset, a rate, a slew and a step back, all at once.
    pub const ALL: Self = Self {
        offset_ns: -250_000_000,
        rate: 30e-6,
        slew: (0.2, 0.4, 500e-6),
        step: (0.7, -100_000_000),
    };

    /// What the clock shows at a true time, in a trace with these first and last times.
    pub fn apply(&self, time_ns: i64, [first, last]: [i64; 2]) -> i64 {
        let (elapsed, duration) = ((time_ns - first) as f64, (last - first) as f64);
        let (from, to, by) = self.slew;
        let slewed = elapsed.clamp(from * duration, to * duration) - from * duration;
        let step_ns = self.step.1 * i64::from(elapsed >= self.step.0 * duration);
        time_ns + self.offset_ns + step_ns + (self.rate * elapsed + by * slewed) as i64
    }

    /// Returns a capture with distorted times, and with its packets numbered by their original lengths.
    pub fn of_capture(&self, capture: &[u8]) -> Vec<u8> {
        let packets = packets_of(capture);
        let ends = [packets[0].0, packets[packets.len() - 1].0];
        let mut copy = capture[..24].to_vec();
        for (length, (time_ns, frame)) in (FIRST_LENGTH..).zip(packets) {
            copy.extend(record(self.apply(time_ns, ends), frame, length));
        }
        copy
    }

    /// Distorts one of two captures with true times, and merges the second onto the first's clock. Returns the error and
    /// the bound of each of the second's packets, in their order. An error is on the first's clock.
    #[track_caller]
    pub fn errors(&self, captures: &[Vec<u8>; 2], distorted: usize) -> Vec<(i128, Option<i128>)> {
        let scratch = Scratch::default();
        let clocks = [0, 1].map(|side| {
            if side == distorted {
                *self
            } else {
                Self::default()
            }
        });
        for (side, name) in ["first", "second"].into_iter().enumerate() {
            scratch.write(name, clocks[side].of_capture(&captures[side]));
        }
        let [first, second] = captures.each_ref().map(|own| packets_of(own));
        let ends = [first[0].0, first[first.len() - 1].0];
        let mut results = vec![None; second.len()];
        // Without its clock, a capture that steps back by 37 s is asked about, since it looks like TAI.
        for event in merged(&scratch, "first@realtime second@realtime")
            .iter()
            .filter(|own| own.source == "second")
        {
            let length = event
                .text
                .rsplit(['(', ' '])
                .nth(1)
                .and_then(|own| own.parse::<u32>().ok());
            let index = (length.expect("it ends with its length") - FIRST_LENGTH) as usize;
            let truth = clocks[0].apply(second[index].0, ends);
            results[index] = Some((event.time - i128::from(truth), event.bound_ns));
        }
        results
            .into_iter()
            .map(|own| own.expect("no packet is lost"))
            .collect()
    }

    /// Fails if one of the [`Self::errors`] is outside its bound, or over `most_unbounded` packets have none. Returns
    /// the median bound.
    #[track_caller]
    pub fn median_bound(
        &self,
        captures: &[Vec<u8>; 2],
        distorted: usize,
        most_unbounded: usize,
    ) -> i128 {
        let errors = self.errors(captures, distorted);
        let mut bounds = Vec::new();
        for (index, &(error_ns, bound_ns)) in errors.iter().enumerate() {
            let is_true = bound_ns.is_none_or(|ns| error_ns.abs() <= ns);
            assert!(
                is_true,
                "packet {index} is {error_ns} ns off, with the bound {bound_ns:?}: {self:?}"
            );
            bounds.extend(bound_ns);
        }
        assert!(
            errors.len() - bounds.len() <= most_unbounded,
            "{} of {} have bounds: {self:?}",
            bounds.len(),
            errors.len()
        );
        bounds.sort_unstable();
        bounds[bounds.len() / 2]
    }
}
