//! Records for a second, and converts a counter value from the middle of it to every clock.

use std::time::Duration;

use clockcorr::{Clock, Model, Nanos, TableOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let now = std::time::SystemTime::UNIX_EPOCH.elapsed()?;
    let mut recording = Vec::new();
    clockcorr::record(Duration::from_secs(1), &mut recording)?;
    let model = Model::read(recording.as_slice(), &TableOptions::default())?;

    let middle = Nanos((now + Duration::from_millis(700)).as_nanos().try_into()?);
    let counter = model
        .converter(Clock::Realtime, None)?
        .counter(middle)?
        .value;
    println!("counter       {counter}");
    for clock in model.clocks() {
        let time = model.converter(clock, None)?.time(counter)?;
        match time.estimate_ns {
            Some(ns) => println!("{clock:13} {} to about {ns} ns", time.value),
            None => println!("{clock:13} {} to within {} ns", time.value, time.bound_ns),
        }
    }
    Ok(())
}
