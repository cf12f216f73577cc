//! Converts counter values to wall time by a recording. It builds with `--no-default-features`.

use clockcorr::{Clock, Model, Ticks};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let model = Model::load(
        arguments
            .next()
            .ok_or("usage: convert RECORDING COUNTER...")?,
    )?;
    let counters = arguments
        .map(|value| value.parse().map(Ticks))
        .collect::<Result<Vec<_>, _>>()?;

    let mut times = Vec::new();
    model
        .converter(Clock::Realtime, None)?
        .times(&counters, &mut times)?;
    for time in times {
        println!("{time}");
    }
    Ok(())
}
