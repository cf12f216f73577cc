//! Allan deviation and maximum time interval error (MTIE) of a phase series, which is a clock's time
//! error at even steps (NIST SP 1065, sections 5.2.4 and 5.2.17).
//!
//! A series is a list of pieces, split where the clock jumped. A piece has NaN for a missing point. A
//! term that needs a missing point, or points from two pieces, is left out.

use std::collections::VecDeque;

/// The overlapping Allan deviation at `steps` grid steps, in units of phase per step, and the
/// number of terms behind it.
pub fn oadev(pieces: &[Vec<f64>], steps: usize) -> Option<(f64, usize)> {
    let second_differences = pieces.iter().flat_map(|x| {
        x.windows(2 * steps + 1)
            .map(|w| w[2 * steps] - 2.0 * w[steps] + w[0])
    });
    let (sum, terms) = second_differences
        .filter(|d| !d.is_nan())
        .fold((0.0, 0), |(sum, terms), d| (sum + d * d, terms + 1));
    (terms > 0).then(|| ((sum / (2.0 * terms as f64)).sqrt() / steps as f64, terms))
}

/// The largest peak-to-peak change of phase in any window of `steps` grid steps.
pub fn mtie(pieces: &[Vec<f64>], steps: usize) -> f64 {
    let mut largest = 0.0_f64;
    for phase in pieces {
        // The candidates for the window's maximum and minimum, oldest first.
        let mut queues = [(1.0, VecDeque::<usize>::new()), (-1.0, VecDeque::new())];
        for (index, &value) in phase
            .iter()
            .enumerate()
            .filter(|(_, value)| !value.is_nan())
        {
            for (sign, queue) in &mut queues {
                while queue
                    .pop_back_if(|last| *sign * phase[*last] <= *sign * value)
                    .is_some()
                {}
                while queue.pop_front_if(|first| index - *first > steps).is_some() {}
                queue.push_back(index);
            }
            largest = largest.max(phase[queues[0].1[0]] - phase[queues[1].1[0]]);
        }
    }
    largest
}

/// The series 1, 2, 5, 10, 20, ..., for the windows at which stability is computed.
pub fn one_two_five() -> impl Iterator<Item = usize> {
    (0..9).flat_map(|decade| [1, 2, 5].map(|digit| digit * 10usize.pow(decade)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The 1000-point frequency set of NIST SP 1065, summed into phase.
    fn nist_phase() -> Vec<f64> {
        let states = std::iter::successors(Some(1_234_567_890_u64), |n| {
            Some(16_807 * n % 2_147_483_647)
        });
        let mut phase = vec![0.0];
        for state in states.take(1000) {
            phase.push(phase[phase.len() - 1] + state as f64 / 2_147_483_647.0);
        }
        phase
    }

    #[test]
    fn allan_deviation_matches_nist() {
        for (steps, published) in [(1, 0.292_231_9), (10, 0.091_599_53), (100, 0.032_413_43)] {
            let (deviation, _) = oadev(&[nist_phase()], steps).unwrap();
            assert!(
                (deviation / published - 1.0).abs() < 5e-7,
                "{steps}: {deviation}"
            );
        }
    }

    #[test]
    fn gaps_cost_terms_but_do_not_bias() {
        let mut phase = nist_phase();
        phase[400..450].fill(f64::NAN);
        let (deviation, terms) = oadev(&[phase], 1).unwrap();
        assert_eq!(terms, 999 - 52);
        assert!((deviation / 0.292_231_9 - 1.0).abs() < 0.02);
    }

    #[test]
    fn mtie_spans_gaps_but_not_jumps() {
        let pieces = [vec![0.0, 1.0, f64::NAN, 4.0, 3.5], vec![100.0, 100.5]];
        assert_eq!(
            [1, 2, 3].map(|steps| mtie(&pieces, steps).to_string()),
            ["1", "3", "4"]
        );
    }
}
