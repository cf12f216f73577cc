//! What retiming and merging share. Each trace is read once, each machine's clocks are fitted, and each trace gets its
//! clock. `links` then relates the machines, and gives each trace a [`Timing`], which converts its times. Nothing is
//! written here.

use std::{
    panic::resume_unwind,
    thread::{self, Scope, ScopedJoinHandle},
};

use super::{MachineInput, TraceFile, TraceOptions, links, open, summary::Shift};
use crate::{
    api::{model::Model, this_machine},
    base::{
        Clock, Error, Note, Result,
        error::{At, InferenceError, Place, RequestError, TraceError},
    },
    evidence::Evidence,
    recording::{file::is_standard_stream, open::Input},
    trace::{
        Trace,
        infer::{Basis, Decision, Given},
        timing::Timing,
    },
};

/// The limit on traces, of which each has a descriptor and a thread, and on machines, of which each has its own
/// range of process ids in a file for Perfetto.
const MOST_MERGED: usize = 512;

pub struct Planned {
    pub traces: Vec<(Trace, Timing)>,
    /// For each trace, the clocks that its times were found to be on, and why.
    pub decisions: Vec<Vec<Decision>>,
    /// For each trace, how its contents or those of its machine's other traces moved it, if they did.
    pub shifts: Vec<Option<Shift>>,
    /// The clocks of the machine that the result is on.
    pub destination: Evidence,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Job {
    Retime,
    /// The second of two traces is retimed to the clock of the first.
    Onto,
    Merge,
}

struct Planner<'a> {
    options: &'a TraceOptions,
    /// The machines of the options, of which there is at least one, and then those that only a trace names.
    machines: Vec<MachineInput>,
    job: Job,
}

/// A trace that has been read once, with the index of its machine.
struct Opened<'a> {
    file: &'a TraceFile,
    given: Given,
    machine: usize,
    trace: Trace,
}

/// A trace whose clock is known.
pub struct Decided<'a> {
    pub file: &'a TraceFile,
    pub machine: usize,
    pub trace: Trace,
    pub decisions: Vec<Decision>,
    /// Its times stay as they are, and its decision only stands in for its clock.
    pub is_as_written: bool,
}

pub fn plan(files: &[TraceFile], options: &TraceOptions, job: Job) -> Result<Planned> {
    let mut machines = options.machines.clone();
    if machines.is_empty() {
        machines.push(MachineInput::default());
    }
    Planner {
        options,
        machines,
        job,
    }
    .plan(files)
}

/// Makes one error of any number.
pub fn ensure_none(mut failures: Vec<Error>) -> Result<()> {
    match failures.len() {
        0 => Ok(()),
        1 => Err(failures.remove(0)),
        _ => Err(Error::Several(failures)),
    }
}

impl Planner<'_> {
    fn plan(mut self, files: &[TraceFile]) -> Result<Planned> {
        self.check(files)?;
        let declared = self.machines.len();
        let owners = files.iter().map(|file| self.machine_of(file, declared));
        let owners = owners.collect::<Result<Vec<_>>>()?;
        // Every trace is tried, so that one run shows all that has to be settled.
        let mut failures = Vec::new();
        let (opened, mut fitted) = thread::scope(|scope| {
            let fitting = self.fit_only_file(scope);
            let opened = self.open(files, &owners, &mut failures);
            let fitted = fitting.map(|own| own.join().unwrap_or_else(|panic| resume_unwind(panic)));
            (opened, fitted)
        });
        let opened = opened?;
        let mut known = Vec::new();
        if !opened.is_empty() && self.needs_clocks(&opened)? {
            for machine in 0..declared {
                match self.basis(machine, &opened, fitted.take()) {
                    Ok(basis) => known.push(basis),
                    Err(error) => {
                        failures.push(error);
                        return Err(ensure_none(failures).expect_err("there is a failure"));
                    }
                }
            }
        }
        let mut traces = Vec::new();
        for own in opened {
            let decided = match self.decide(&own, known.get(own.machine)) {
                Err(error) if files.len() == 1 && self.may_stay_as_written(&error) => {
                    let stand_in = own.trace.decide_as_written(own.given);
                    stand_in.map(|decision| (vec![decision], true)).ok_or(error)
                }
                decided => decided.map(|decisions| (decisions, false)),
            };
            match decided.at(|| Place::Input(own.trace.name().to_owned())) {
                Ok((decisions, is_as_written)) => {
                    self.warn_of_losses(&own.trace);
                    let Opened {
                        file,
                        machine,
                        trace,
                        ..
                    } = own;
                    traces.push(Decided {
                        file,
                        machine,
                        trace,
                        decisions,
                        is_as_written,
                    });
                }
                Err(error) => failures.push(error),
            }
        }
        let is_sampled = self
            .machines
            .iter()
            .take(known.len())
            .any(|own| own.paths.is_empty());
        if is_sampled && !traces.iter().any(|own| own.is_as_written) {
            self.options.reading.notes.send(Note::ThisBootAssumed);
        }
        ensure_none(failures)?;
        let names = self.machines.into_iter().map(|own| own.name).collect();
        let recordings = known.into_iter().map(|own| own.evidence).collect();
        links::time(traces, names, recordings, self.options, self.job)
    }

    /// Decides a trace's reading. One whose machine has no `basis` must be on the wall clock.
    fn decide(&self, own: &Opened, basis: Option<&Basis>) -> Result<Vec<Decision>> {
        let (machine, force) = (&self.machines[own.machine], self.options.force);
        let Some(basis) = basis else {
            let decided = own.trace.decide_without_recording(own.given)?;
            return Ok(decided.ok_or_else(|| RequestError::UnknownMachine(machine.name.clone()))?);
        };
        let decided = own.trace.decide(own.given, basis, force)?;
        if machine.paths.is_empty() && !force {
            own.trace
                .ensure_among(&decided, this_machine::logged_times)?;
        }
        Ok(decided)
    }

    /// Whether any clock has to be known. None has if there is no recording, and the result and the first machine's
    /// traces are all on the wall clock.
    fn needs_clocks(&self, opened: &[Opened]) -> Result<bool> {
        if !self.has_no_recording()
            || self
                .options
                .to
                .is_some_and(|clock| clock != Clock::Realtime)
        {
            return Ok(true);
        }
        this_machine::ensure_no_input_options(&self.options.reading)?;
        let mut own = opened.iter().filter(|own| own.machine == 0);
        Ok(own.any(|own| matches!(own.trace.decide_without_recording(own.given), Ok(None))))
    }

    /// Whether a merge's only trace, whose clock could not be decided, can do without one: nothing has to be converted,
    /// since no recording, clock or date was asked for.
    fn may_stay_as_written(&self, error: &Error) -> bool {
        use InferenceError::{Far, NoFit, OtherBoot, Unclear};
        let is_plain = self.job == Job::Merge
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
        self.options.machines.len() <= 1 && self.machines[0].paths.is_empty()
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

    /// Returns the index of a trace's machine, which is added if it is not among the first `declared`.
    fn machine_of(&mut self, file: &TraceFile, declared: usize) -> Result<usize> {
        let Some(name) = &file.machine else {
            return match declared {
                1 => Ok(0),
                _ => Err(RequestError::NoMachine(file.path.clone()).into()),
            };
        };
        let known = self
            .machines
            .iter()
            .position(|machine| machine.name == *name);
        Ok(known.unwrap_or_else(|| {
            let (name, paths) = (name.clone(), Vec::new());
            self.machines.push(MachineInput { name, paths });
            self.machines.len() - 1
        }))
    }

    /// Opens the traces, each of the machine that `owners` gives. Those that cannot be read go to `failures`.
    fn open<'f>(
        &self,
        files: &'f [TraceFile],
        owners: &[usize],
        failures: &mut Vec<Error>,
    ) -> Result<Vec<Opened<'f>>> {
        let recordings = owners
            .iter()
            .map(|&machine| &self.machines[machine].paths[..]);
        let traces = open::all(
            &files.iter().zip(recordings).collect::<Vec<_>>(),
            self.options,
        )?;
        let mut opened = Vec::new();
        for ((file, &machine), trace) in files.iter().zip(owners).zip(traces) {
            let given =
                file.given(self.job == Job::Merge && self.options.filter.period.is_limited());
            match trace {
                Ok(trace) => opened.push(Opened {
                    file,
                    given,
                    machine,
                    trace,
                }),
                Err(error) => failures.push(error),
            }
        }
        // A folder of logs often has an empty one.
        let is_empty = |error: &mut Error| matches!(error.root(), Error::Trace(TraceError::Empty));
        if !opened.is_empty() && self.job == Job::Merge {
            for error in failures.extract_if(.., is_empty) {
                self.options.reading.notes.send(Note::LeftOut(error));
            }
        }
        Ok(opened)
    }

    /// Starts to fit the job's recording if that is one file, of which the traces have no part to choose.
    fn fit_only_file<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
    ) -> Option<ScopedJoinHandle<'scope, Result<Model>>> {
        let ([machine], reading) = (&self.machines[..], &self.options.reading) else {
            return None;
        };
        let is_one_file = matches!(&machine.paths[..], [only] if only.is_file());
        let fit = move || Input::open_with(&machine.paths, reading)?.model();
        is_one_file.then(|| thread::Builder::new().spawn_scoped(scope, fit).ok())?
    }

    /// Fits the clocks of one machine, from no more recordings than its traces need, unless they are `fitted` already.
    fn basis(
        &self,
        machine: usize,
        traces: &[Opened],
        fitted: Option<Result<Model>>,
    ) -> Result<Basis> {
        let is_destination = match &self.options.to_machine {
            Some(name) => self.machines[machine].name == *name,
            None => machine == 0,
        };
        let (paths, reading) = (&self.machines[machine].paths, &self.options.reading);
        let own = || traces.iter().filter(|own| own.machine == machine);
        let wanted: Vec<_> = own().flat_map(|own| own.trace.wanted(own.given)).collect();
        let mut basis = if let Some(model) = fitted {
            Basis::recorded(model?.evidence)
        } else if paths.is_empty() {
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
}
