//! What retiming and merging share. Each trace is read once, each machine's clocks are fitted, and then each
//! trace gets its clock and a [`Timing`], which converts its times. Nothing is written here.

use super::{MachineInput, TraceFile, TraceOptions, open};
use crate::{
    api::this_machine,
    base::{
        Clock, Error, Note, Result,
        error::{At, InferenceError, Place, RequestError, TraceError},
    },
    evidence::{
        Analyzer, Evidence,
        network::{Machine, Network, Origin, SharedClockOptions},
    },
    recording::{file::is_standard_stream, open::Input},
    trace::{
        Trace,
        infer::{Basis, Decision, Given},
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
    /// Whether the traces are merged, and not retimed.
    is_merge: bool,
}

/// A trace that has been read once, with the index of its machine.
struct Opened {
    given: Given,
    machine: usize,
    trace: Trace,
}

pub fn plan(files: &[TraceFile], options: &TraceOptions, is_merge: bool) -> Result<Planned> {
    let this_machine = [MachineInput::default()];
    let machines = if options.machines.is_empty() {
        &this_machine[..]
    } else {
        &options.machines
    };
    Planner {
        options,
        machines,
        is_merge,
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
        // Every trace is tried, so that one run shows all that has to be settled.
        let mut failures = Vec::new();
        let opened = self.open(files, &owners, &mut failures)?;
        let on_wall_clock = self.decide_without_recording(&opened)?;
        let mut bases = match on_wall_clock {
            Some(_) => vec![Basis::recorded(Analyzer::default().finish(None))],
            None if opened.is_empty() => return Err(Self::failure(failures)),
            None => {
                let bases = (0..self.machines.len())
                    .map(|machine| self.basis(machine, machine == destination, &opened));
                match bases.collect() {
                    Ok(bases) => bases,
                    Err(error) => {
                        return Err(Self::failure(failures.into_iter().chain([error]).collect()));
                    }
                }
            }
        };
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

        let (mut traces, mut decisions) = (Vec::new(), Vec::new());
        let mut on_wall_clock = on_wall_clock.map(Vec::into_iter);
        for own in opened {
            let origin = network.origin(own.machine);
            let (decided, usual) = match on_wall_clock.as_mut().and_then(Iterator::next) {
                Some(decided) => (decided, Clock::Realtime),
                None => (
                    self.decide(&own, &bases[own.machine]),
                    origin.destination().main_clock(),
                ),
            };
            let timed = match (decided, own.trace.decide_as_written(own.given)) {
                (Err(error), Some(decision))
                    if files.len() == 1 && self.may_stay_as_written(&error) =>
                {
                    self.time(&own, vec![decision], origin, None)
                }
                (decided, _) => {
                    decided.and_then(|decided| self.time(&own, decided, origin, Some(usual)))
                }
            };
            match timed.at(|| Place::Input(own.trace.name().to_owned())) {
                Ok((timing, decided)) => {
                    self.warn_of_losses(&own.trace);
                    traces.push((own.trace, timing));
                    decisions.push(decided);
                }
                Err(error) => failures.push(error),
            }
        }
        if !failures.is_empty() {
            return Err(Self::failure(failures));
        }
        if on_wall_clock.is_some() && traces.len() > 1 {
            self.options.reading.notes.send(Note::OneWallClockAssumed);
        }
        let destination = bases.swap_remove(destination).evidence;
        Ok(Planned {
            traces,
            decisions,
            destination,
        })
    }

    fn decide(&self, own: &Opened, basis: &Basis) -> Result<Vec<Decision>> {
        let decided = own.trace.decide(own.given, basis, self.options.force)?;
        if self.machines[own.machine].paths.is_empty() && !self.options.force {
            own.trace
                .ensure_among(&decided, this_machine::logged_times)?;
        }
        Ok(decided)
    }

    /// Makes one error of one or more.
    fn failure(mut failures: Vec<Error>) -> Error {
        match failures.len() {
            1 => failures.remove(0),
            _ => Error::Several(failures),
        }
    }

    /// Decides each trace's reading, if no clock need be known: there is no recording, and the traces and the result
    /// are all on the wall clock. A trace that only may be on it gets its error.
    fn decide_without_recording(
        &self,
        opened: &[Opened],
    ) -> Result<Option<Vec<Result<Vec<Decision>>>>> {
        if !self.has_no_recording()
            || self
                .options
                .to
                .is_some_and(|clock| clock != Clock::Realtime)
        {
            return Ok(None);
        }
        this_machine::ensure_no_input_options(&self.options.reading)?;
        let decided = opened
            .iter()
            .map(|own| own.trace.decide_without_recording(own.given).transpose());
        Ok(decided.collect())
    }

    /// Whether a merge's only trace, whose clock could not be decided, can do without one: nothing has to be converted,
    /// since no recording, clock or date was asked for.
    fn may_stay_as_written(&self, error: &Error) -> bool {
        use InferenceError::{Far, NoFit, OtherBoot, Unclear};
        let is_plain = self.is_merge
            && self.options.to.is_none()
            && !self.options.dates
            && !self.options.filter.period.is_limited();
        is_plain
            && self.has_no_recording()
            && matches!(
                error.root(),
                Error::Inference(Far { .. } | NoFit { .. } | OtherBoot(_) | Unclear { .. })
            )
    }

    fn has_no_recording(&self) -> bool {
        matches!(self.machines, [only] if only.paths.is_empty())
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

    /// Opens the traces, each of the machine that `owners` gives. Those that cannot be read go to `failures`.
    fn open(
        &self,
        files: &[TraceFile],
        owners: &[usize],
        failures: &mut Vec<Error>,
    ) -> Result<Vec<Opened>> {
        let recordings = owners
            .iter()
            .map(|&machine| &self.machines[machine].paths[..]);
        let traces = open::all(
            &files.iter().zip(recordings).collect::<Vec<_>>(),
            self.options,
        )?;
        let mut opened = Vec::new();
        for ((file, &machine), trace) in files.iter().zip(owners).zip(traces) {
            let given = file.given(self.is_merge && self.options.filter.period.is_limited());
            match trace {
                Ok(trace) => opened.push(Opened {
                    given,
                    machine,
                    trace,
                }),
                Err(error) => failures.push(error),
            }
        }
        // A folder of logs often has an empty one.
        let is_empty = |error: &mut Error| matches!(error.root(), Error::Trace(TraceError::Empty));
        if !opened.is_empty() {
            for error in failures.extract_if(.., is_empty) {
                self.options.reading.notes.send(Note::LeftOut(error));
            }
        }
        Ok(opened)
    }

    /// Fits the clocks of one machine, from no more recordings than its traces need.
    fn basis(&self, machine: usize, is_destination: bool, traces: &[Opened]) -> Result<Basis> {
        let (paths, reading) = (&self.machines[machine].paths, &self.options.reading);
        let own = || traces.iter().filter(|own| own.machine == machine);
        let wanted: Vec<_> = own().flat_map(|own| own.trace.wanted(own.given)).collect();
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
        let logs = own().filter_map(|own| own.trace.as_kernel_log(own.given));
        this_machine::use_logs(&mut basis.evidence, logs.collect(), reading.notes.clone());
        Ok(basis)
    }

    /// Prepares the conversion of a trace. `usual` is the clock of the result, unless the options say otherwise.
    /// With none, its times stay as they are.
    fn time(
        &self,
        opened: &Opened,
        decided: Vec<Decision>,
        origin: Origin,
        usual: Option<Clock>,
    ) -> Result<(Timing, Vec<Decision>)> {
        let &TraceOptions { to, cpu, dates, .. } = self.options;
        let target = Target {
            clock: to.unwrap_or(if dates {
                Clock::Realtime
            } else {
                usual.unwrap_or(Clock::Monotonic)
            }),
            cpu,
            is_fine: self.is_merge || self.options.nanoseconds,
            has_dates: dates,
            is_as_written: usual.is_none(),
        };
        Ok((
            Timing::new(&opened.trace, &decided, origin, target)?,
            decided,
        ))
    }
}
