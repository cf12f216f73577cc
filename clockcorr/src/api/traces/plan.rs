//! What retiming and merging share. Each trace is read once, each machine's clocks are fitted, and then each
//! trace gets its clock and a [`Timing`], which converts its times. Nothing is written here.

use std::sync::Arc;

use super::{MachineInput, TraceFile, TraceOptions, day};
use crate::{
    api::this_machine,
    base::{
        Clock, Error, Note, Result,
        error::{At, Place, RequestError, TraceError},
    },
    evidence::{
        Evidence,
        network::{Machine, Network, Origin, SharedClockOptions},
    },
    recording::{
        file::{NamedFile, is_standard_stream, perf_head_in},
        open::Input,
    },
    trace::{
        Options, Trace,
        infer::{Basis, Decision},
        source::Source,
        timing::{Target, Timing},
    },
};

/// The limit on traces, of which each has a descriptor and a thread, and on machines, of which each has its own
/// range of process ids in a file for Perfetto.
const MOST_MERGED: usize = 500;

pub struct Planned {
    pub traces: Vec<(Trace, Timing)>,
    /// For each trace, the clocks that its times were found to be on, and why.
    pub decisions: Vec<Vec<Decision>>,
    /// The clocks of the machine that the result is on.
    pub destination: Evidence,
}

struct Planner<'a> {
    options: &'a TraceOptions,
    /// There is at least one.
    machines: &'a [MachineInput],
    /// Whether times are written to the nanosecond.
    is_fine: bool,
}

/// A trace that has been read once, with the index of its machine.
struct Opened<'a> {
    file: &'a TraceFile,
    machine: usize,
    trace: Trace,
}

pub fn plan(files: &[TraceFile], options: &TraceOptions, is_fine: bool) -> Result<Planned> {
    let this_machine = [MachineInput::default()];
    let machines = if options.machines.is_empty() {
        &this_machine[..]
    } else {
        &options.machines
    };
    Planner {
        options,
        machines,
        is_fine,
    }
    .plan(files)
}

impl Planner<'_> {
    fn plan(&self, files: &[TraceFile]) -> Result<Planned> {
        self.check(files)?;
        let &TraceOptions {
            ref to_machine,
            ref same_clock,
            force,
            ..
        } = self.options;
        let destination = to_machine
            .as_ref()
            .map_or(Ok(0), |name| self.index_of(name))?;
        let owners = files
            .iter()
            .map(|file| self.machine_of(file))
            .collect::<Result<Vec<_>>>()?;
        let opened = files
            .iter()
            .zip(owners)
            .map(|(file, machine)| self.open(file, machine));
        let opened = opened.collect::<Result<Vec<_>>>()?;

        let bases = (0..self.machines.len())
            .map(|machine| self.basis(machine, machine == destination, &opened));
        let mut bases = bases.collect::<Result<Vec<_>>>()?;
        let machines = self
            .machines
            .iter()
            .zip(&bases)
            .map(|(input, basis)| Machine {
                name: &input.name,
                evidence: &basis.evidence,
            });
        let network = Network::new(
            machines.collect(),
            destination,
            SharedClockOptions { same_clock, force },
        )?;

        // Every trace is tried, so that one run shows all that has to be settled.
        let (mut traces, mut decisions, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for own in opened {
            let timed = self.time(&own, &bases[own.machine], network.origin(own.machine));
            match timed.at(|| Place::Input(own.trace.name().to_owned())) {
                Ok((timing, decided)) => {
                    self.warn_of_losses(&own.trace);
                    traces.push((own.trace, timing));
                    decisions.push(decided);
                }
                Err(error) => failures.push(error),
            }
        }
        if failures.len() > 1 {
            return Err(Error::Several(failures));
        }
        if let Some(only) = failures.pop() {
            return Err(only);
        }
        let destination = bases.swap_remove(destination).evidence;
        Ok(Planned {
            traces,
            decisions,
            destination,
        })
    }

    fn warn_of_losses(&self, trace: &Trace) {
        let losses = trace.remainder().losses;
        if losses.events > 0 || losses.uncounted > 0 {
            self.options.reading.notes.send(Note::LostEvents {
                name: trace.name().to_owned(),
                events: losses.events,
                uncounted: losses.uncounted,
            });
        }
    }

    fn check(&self, files: &[TraceFile]) -> Result<(), RequestError> {
        let recordings = self.machines.iter().flat_map(|machine| &machine.paths);
        let paths = files.iter().map(|file| &file.path).chain(recordings);
        let too_many = |things| {
            Err(RequestError::TooMany {
                things,
                most: MOST_MERGED,
            })
        };
        match self.options.to {
            Some(clock) if self.options.dates && !clock.has_dates() => {
                Err(RequestError::NoDates(clock))
            }
            _ if files.is_empty() => Err(RequestError::NoInput),
            _ if files.len() > MOST_MERGED => too_many("traces"),
            _ if self.machines.len() > MOST_MERGED => too_many("machines"),
            _ if paths.filter(|path| is_standard_stream(path)).count() > 1 => {
                Err(RequestError::StandardInputTwice)
            }
            _ => Ok(()),
        }
    }

    fn index_of(&self, name: &str) -> Result<usize> {
        let index = self
            .machines
            .iter()
            .position(|machine| machine.name == name);
        index.ok_or_else(|| RequestError::UnknownMachine(name.to_owned()).into())
    }

    fn machine_of(&self, file: &TraceFile) -> Result<usize> {
        match &file.machine {
            Some(name) => self.index_of(name),
            None if self.machines.len() > 1 => {
                Err(RequestError::NoMachine(file.path.clone()).into())
            }
            None => Ok(0),
        }
    }

    fn open<'a>(&self, file: &'a TraceFile, machine: usize) -> Result<Opened<'a>> {
        if file.path.is_dir() && perf_head_in(&file.path).is_none() {
            return Err(RequestError::FolderAsTrace(file.path.clone()).into());
        }
        let named = NamedFile::open(&file.path)?;
        let progress = match &self.options.progress {
            Some(progress) => Arc::clone(&progress.0),
            None => Arc::new(|_| {}),
        };
        let source = Source::new(named.name, named.path, named.file, progress)?;
        let mut options = Options {
            locator: file.locator.clone(),
            day: None,
            boot: self.options.reading.boot,
        };
        let trace = match Trace::open(&source, &options) {
            // Finding the day can mean reading the recordings, so it is done only for a trace that needs it.
            Err(error) if matches!(error.root(), Error::Trace(TraceError::NeedsDay)) => {
                let day = day::of(
                    &source,
                    &self.machines[machine].paths,
                    &self.options.reading,
                );
                options.day = Some(day.at(|| Place::Input(error.to_string()))?);
                Trace::open(&source, &options)?
            }
            opened => opened?,
        };
        Ok(Opened {
            file,
            machine,
            trace,
        })
    }

    /// Fits the clocks of one machine, from no more recordings than its traces need.
    fn basis(&self, machine: usize, is_destination: bool, traces: &[Opened]) -> Result<Basis> {
        let (paths, reading) = (&self.machines[machine].paths, &self.options.reading);
        let own = || traces.iter().filter(|own| own.machine == machine);
        let wanted: Vec<_> = own()
            .flat_map(|own| own.trace.wanted(own.file.given()))
            .collect();
        let mut basis = if paths.is_empty() {
            reading.notes.send(Note::ThisBootAssumed);
            Basis::sampled_now(this_machine::sample(reading)?)
        } else if self.machines.len() == 1 {
            Basis::recorded(Input::open_for(paths, reading, &wanted)?.model()?.evidence)
        } else {
            let input = if is_destination {
                // The other machines' events may fall anywhere in this machine's recordings.
                Input::open_choosing(paths, reading, |recordings| recordings.boot_of(&wanted))?
            } else {
                Input::open_for(paths, reading, &wanted)?
            };
            Basis::recorded(input.with_own_options().model()?.evidence)
        };
        let logs = own().filter_map(|own| own.trace.as_kernel_log(own.file.given()));
        this_machine::use_logs(&mut basis.evidence, logs.collect(), reading.notes.clone());
        Ok(basis)
    }

    fn time(
        &self,
        opened: &Opened,
        basis: &Basis,
        origin: Origin,
    ) -> Result<(Timing, Vec<Decision>)> {
        let &TraceOptions {
            to,
            cpu,
            dates,
            force,
            ..
        } = self.options;
        let usual = if dates {
            Clock::Realtime
        } else {
            origin.destination().main_clock()
        };
        let target = Target {
            clock: to.unwrap_or(usual),
            cpu,
            is_fine: self.is_fine,
            has_dates: dates,
        };
        let decided = opened.trace.decide(opened.file.given(), basis, force)?;
        Ok((
            Timing::new(&opened.trace, &decided, origin, target)?,
            decided,
        ))
    }
}
