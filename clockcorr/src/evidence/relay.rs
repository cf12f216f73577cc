//! Passes observations from the thread that reads a file to a second thread that analyses them.

use std::{
    sync::{Mutex, mpsc::sync_channel},
    thread,
};

use crate::recording::observation::Observation;

/// Observations are sent in parcels of this many samples, so that waking the other thread costs
/// little.
const PARCEL_SAMPLES: usize = 1 << 14;
/// Any other observation counts as this many samples, which take more memory than it does.
const SAMPLES_PER_EVENT: usize = 64;
const PARCELS_WAITING: usize = 4;

/// Calls `take` with everything that `read` passes on, in order.
pub fn relay<T>(
    read: impl FnOnce(&mut dyn FnMut(Observation)) -> T,
    take: impl FnMut(&Observation) + Send,
) -> T {
    let take = Mutex::new(take);
    let take_all = |parcel: &[Observation]| {
        let mut take = take.lock().expect("only one thread takes");
        parcel.iter().for_each(&mut *take);
    };
    thread::scope(|scope| {
        let (sender, parcels) = sync_channel::<Vec<Observation>>(PARCELS_WAITING);
        let taker = move || parcels.iter().for_each(|parcel| take_all(&parcel));
        // If the thread cannot start, the channel is closed, and each parcel is taken on this
        // thread.
        let _ = thread::Builder::new().spawn_scoped(scope, taker);
        let pass_on = |parcel| {
            if let Err(returned) = sender.send(parcel) {
                take_all(&returned.0);
            }
        };

        let (mut parcel, mut samples) = (Vec::new(), 0);
        let result = read(&mut |observation| {
            samples += match &observation {
                Observation::Samples(batch) => batch.samples.len() + 1,
                _ => SAMPLES_PER_EVENT,
            };
            parcel.push(observation);
            if samples >= PARCEL_SAMPLES {
                pass_on(std::mem::take(&mut parcel));
                samples = 0;
            }
        });
        pass_on(parcel);
        result
    })
}
