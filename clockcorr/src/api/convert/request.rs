//! Reads the inputs of a conversion, and finds in them the route from one clock to the other.

use std::path::Path;

use super::ConvertOptions;
use crate::{
    api::{perf::Companion, this_machine},
    base::{
        Clock, Note, Result,
        error::RequestError,
        timestamp::{ParsedValue, ValueReader},
    },
    conversion::Route,
    evidence::network::{Machine, Network, SharedClockOptions},
    recording::{
        folder::WantedRange,
        input::Kind,
        open::{Input, InputOptions},
    },
    values::plausible::Covered,
};

/// Each way to a route gives that route, and the ranges of values that its input covers.
pub struct Request<'a> {
    pub reader: ValueReader,
    pub to: Clock,
    pub options: &'a ConvertOptions,
}

impl Request<'_> {
    pub fn route(&self) -> Result<(Route, Vec<Covered>)> {
        match (&self.options.input, &self.options.onto) {
            (None, _) => self.by_this_machine(),
            (Some(path), None) => self.by_input(self.open(path)?),
            (Some(path), Some(onto)) => self.onto(self.open(path)?, onto),
        }
    }

    fn open(&self, path: &Path) -> Result<Input> {
        let values = self
            .options
            .expected
            .iter()
            .filter_map(|text| self.reader.read(text).ok());
        let alone = |ParsedValue { value, .. }| {
            vec![WantedRange {
                clock: self.reader.clock,
                first: value.0,
                last: value.0,
            }]
        };
        Input::open_for(
            &[path],
            &self.options.reading,
            &values.map(alone).collect::<Vec<_>>(),
        )
    }

    fn by_this_machine(&self) -> Result<(Route, Vec<Covered>)> {
        let ConvertOptions { reading, cpu, .. } = self.options;
        let mut evidence = this_machine::sample(reading)?;
        this_machine::use_logs(&mut evidence, Vec::new(), reading.notes.clone());
        Ok((
            evidence.route(self.reader.clock, self.to, *cpu)?,
            Covered::since_boot(&evidence),
        ))
    }

    fn by_input(&self, input: Input) -> Result<(Route, Vec<Covered>)> {
        let ConvertOptions {
            reading,
            cpu,
            perf_recording,
            ..
        } = self.options;
        if input.kind() == Kind::PerfData {
            return self.by_perf_data(input);
        }
        if perf_recording.is_some() {
            return Err(RequestError::NotPerfData.into());
        }
        let mut evidence = input.model()?.evidence;
        this_machine::use_logs(&mut evidence, Vec::new(), reading.notes.clone());
        Ok((
            evidence.route(self.reader.clock, self.to, *cpu)?,
            Covered::by_models(&evidence),
        ))
    }

    fn by_perf_data(&self, input: Input) -> Result<(Route, Vec<Covered>)> {
        let &ConvertOptions {
            reading: ref options,
            cpu,
            force,
            ..
        } = self.options;
        let ((mut data, _), from, to) = (input.perf_data()?, self.reader.clock, self.to);
        if let Some(path) = &self.options.perf_recording {
            let evidence = Companion {
                path,
                options,
                cpu,
                force,
            }
            .evidence_for(&data)?;
            return Ok((
                data.route_with(&evidence, from, to, cpu)?,
                Covered::by_models(&evidence),
            ));
        }
        if force && let Some(fault) = data.force_time_conv() {
            options.notes.send(Note::FaultyConversion(fault));
        }
        if [from, to]
            .iter()
            .any(|&clock| data.meaning_of(clock) != clock)
        {
            options
                .notes
                .send(Note::PerfTimesOn(data.meaning_of(Clock::Perf)));
        }
        Ok((data.route(from, to)?, data.covered()))
    }

    fn onto(&self, input: Input, onto: &Path) -> Result<(Route, Vec<Covered>)> {
        let &ConvertOptions {
            ref reading,
            ref same_clock,
            cpu,
            force,
            ..
        } = self.options;
        let names = [input.name().to_owned(), onto.display().to_string()];
        let source = input.with_own_options().model()?.evidence;
        let other = Input::open_with(
            &[onto],
            &InputOptions {
                boot: None,
                ..reading.clone()
            },
        )?;
        let destination = other.with_own_options().model()?.evidence;
        let both = names.iter().zip([&source, &destination]);
        let both = both.map(|(name, evidence)| Machine { name, evidence });
        let network = Network::new(both.collect(), 1, SharedClockOptions { same_clock, force })?;
        let route = network.origin(0).route(self.reader.clock, self.to, cpu)?;
        Ok((route, Covered::by_models(&source)))
    }
}
