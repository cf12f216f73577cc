//! Writes an input's samples or model for other programs: as a pairs table, a C header or a Perfetto trace.

use std::io::Write;

use crate::{
    base::{Clock, Result, error::RequestError},
    conversion::{Converter, Widest},
    diagnosis::report::Plots,
    evidence::Evidence,
    recording::open::Input,
    render::{c_header, csv::SampleExport, perfetto},
};

/// Streams the samples that the model of `clock` is fitted to.
pub fn table(input: &Input, clock: Clock, sink: &mut dyn Write) -> Result<()> {
    let mut table = SampleExport::new(clock, sink);
    input.try_read_each(|observation| table.push(&observation))?;
    table.finish()?;
    if table.is_empty() {
        return Err(RequestError::NoSamples(clock).into());
    }
    Ok(())
}

/// Writes functions that convert the counter to one `clock`, or else to every clock.
pub fn header(
    evidence: &Evidence,
    clock: Option<Clock>,
    cpu: Option<u16>,
    sink: &mut dyn Write,
) -> Result<()> {
    let clocks = clock.map_or_else(|| evidence.modelled_clocks(), |clock| vec![clock]);
    Ok(c_header::write(&converters(evidence, &clocks, cpu)?, sink)?)
}

/// Writes snapshots of the clocks, and returns how well Perfetto converts by them.
pub fn snapshots(evidence: &Evidence, cpu: Option<u16>, sink: &mut dyn Write) -> Result<Widest> {
    let mut clocks = evidence.modelled_clocks();
    // Perfetto knows none of these clocks, and their wide bounds would become those of all the others.
    if clocks.len() > 1 {
        clocks.retain(|&clock| !clock.is_incidental() && !clock.is_server());
    }
    let (converters, plots) = (
        converters(evidence, &clocks, cpu)?,
        Plots::of(evidence, &[]),
    );
    Ok(perfetto::write(
        &converters,
        &plots.clocks,
        evidence.start.at,
        sink,
    )?)
}

fn converters(evidence: &Evidence, clocks: &[Clock], cpu: Option<u16>) -> Result<Vec<Converter>> {
    if clocks.is_empty() {
        return Err(RequestError::NoModel.into());
    }
    clocks
        .iter()
        .map(|&clock| Ok(evidence.converter(clock, cpu)?))
        .collect()
}
