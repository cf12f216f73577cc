//! What `retime` and `merge` share: from the traces that are named to their conversions.

mod day;
mod machine;
mod named;
mod remedy;

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use flate2::{Compression, write::GzEncoder};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use self::{
    machine::{Destination, Machines},
    named::{LogArguments, Named},
    remedy::Syntax,
};
use super::{
    advice,
    glance::glance,
    input::{TableArguments, is_standard_stream},
    machines::{self, SameClockArgument},
    output, past,
    recordings::{self, BootArgument, Recordings},
    tell,
};
use crate::{
    base::{Clock, units},
    evidence::network::{Machine, Network, Origin},
    trace::{
        Options, Trace,
        infer::{Basis, Decision},
        source::Source,
        timing::{Target, Timing},
    },
};

/// Less is done before a bar could be read.
const LONG_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct BasisArguments {
    /// The CPU of events that name none, where the CPUs' counters are out of step
    #[arg(long, value_name = "N")]
    cpu: Option<u16>,
    /// Convert a trace that is far from the recording, or shows signs of another boot
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    boot: BootArgument,
    #[command(flatten)]
    table: TableArguments,
}

pub struct Request<'a> {
    pub traces: Vec<Named>,
    pub machines: Machines,
    pub basis: &'a BasisArguments,
    pub to: Destination,
    pub same: &'a SameClockArgument,
    pub is_fine: bool,
    pub has_dates: bool,
    pub syntax: Syntax,
}

pub struct Prepared {
    pub traces: Vec<(Trace, Timing)>,
    /// Of the machine whose clock they are put on.
    pub destination: Basis,
    decisions: Vec<Vec<Decision>>,
    /// They must not be written over.
    inputs: Vec<PathBuf>,
    bar: ProgressBar,
}

/// Shown only on a terminal. Each trace is read twice.
fn progress_bar(traces: &[Named]) -> ProgressBar {
    let bytes: u64 = traces
        .iter()
        .filter_map(|named| Some(named.path.metadata().ok()?.len()))
        .sum();
    if bytes < LONG_BYTES {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("reading [{bar:40}] {percent:>3}%");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(2 * bytes)
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

fn source_of(path: &Path, bar: &ProgressBar) -> Result<Source> {
    let bar = bar.clone();
    let progress = Arc::new(move |bytes| bar.inc(bytes));
    if is_standard_stream(path) {
        let file = io::stdin().as_fd().try_clone_to_owned()?.into();
        return Ok(Source::new(
            "standard input".to_owned(),
            None,
            file,
            progress,
        )?);
    }
    let name = path.display().to_string();
    let head = match crate::recording::file::perf_head_in(path) {
        Some(head) => head,
        None if path.is_dir() => bail!("{name} is a folder, and none that perf wrote"),
        None => path.to_owned(),
    };
    let file = File::open(&head).with_context(|| format!("cannot open {name}"))?;
    Ok(Source::new(name, Some(head), file, progress)?)
}

/// A trace that has been read once.
struct Opened<'a> {
    named: &'a Named,
    machine: usize,
    trace: Trace,
}

impl Request<'_> {
    pub fn prepare(self) -> Result<Prepared> {
        ensure!(
            !self.has_dates || self.to.clock.is_none_or(Clock::has_dates),
            "--rfc3339 needs --to realtime, or a server"
        );
        let paths = self.traces.iter().map(|named| &named.path);
        let recordings = self.machines.0.iter().flat_map(|own| &own.recordings);
        let inputs: Vec<PathBuf> = paths.chain(recordings).cloned().collect();
        if inputs
            .iter()
            .filter(|path| is_standard_stream(path))
            .count()
            > 1
        {
            bail!("standard input can hold only one of the inputs");
        }
        let destination = match &self.to.machine {
            Some(name) => self.machines.index_of(name)?,
            None => 0,
        };
        let owners = self.traces.iter().map(|named| self.machine_of(named));
        let owners = owners.collect::<Result<Vec<_>>>()?;
        let bar = progress_bar(&self.traces);
        let mut opened = Vec::new();
        for (named, machine) in self.traces.iter().zip(owners) {
            let source = source_of(&named.path, &bar)?;
            let trace = self.open(named, machine, &source);
            opened.push(Opened {
                named,
                machine,
                trace: trace.map_err(|error| self.advise(named, source.name(), error))?,
            });
        }
        let mut bases = Vec::new();
        for machine in 0..self.machines.0.len() {
            let mut own_basis =
                bar.suspend(|| self.basis(machine, machine == destination, &opened))?;
            let own = opened.iter().filter(|own| own.machine == machine);
            let logs = own.filter_map(|own| own.trace.as_kernel_log(own.named.given));
            past::consult(&mut own_basis.evidence, logs.collect());
            bases.push(own_basis);
        }
        let network = self.network(&bases, destination)?;

        let (mut traces, mut decisions) = (Vec::new(), Vec::new());
        let mut failure = None;
        for own in opened {
            match self.plan(&own, &bases[own.machine], network.origin(own.machine)) {
                Ok((timing, decided)) => {
                    traces.push((own.trace, timing));
                    decisions.push(decided);
                }
                // One run shows all that is left open.
                Err(error) => {
                    if let Some(earlier) = failure.replace(error) {
                        bar.suspend(|| tell(format_args!("error: {}", advice::explain(&earlier))));
                    }
                }
            }
        }
        if let Some(error) = failure {
            return Err(error);
        }
        Ok(Prepared {
            traces,
            destination: bases.swap_remove(destination),
            decisions,
            inputs,
            bar,
        })
    }

    fn machine_of(&self, named: &Named) -> Result<usize> {
        match &named.machine {
            Some(name) => self.machines.index_of(name),
            None if self.machines.are_several() => {
                let path = named.path.display();
                bail!("there are several machines, so say whose {path} is: {path}@MACHINE:")
            }
            None => Ok(0),
        }
    }

    fn network<'b>(&'b self, bases: &'b [Basis], destination: usize) -> Result<Network<'b>> {
        let machines = self
            .machines
            .0
            .iter()
            .zip(bases)
            .map(|(own, basis)| Machine {
                name: &own.name,
                evidence: &basis.evidence,
            });
        let assurances = self.same.assurances(self.basis.force);
        Ok(Network::new(machines.collect(), destination, assurances)?)
    }

    fn advise(&self, named: &Named, name: &str, error: anyhow::Error) -> anyhow::Error {
        self.syntax.advise(name, named.machine.as_deref(), error)
    }

    fn plan(
        &self,
        opened: &Opened,
        basis: &Basis,
        origin: Origin,
    ) -> Result<(Timing, Vec<Decision>)> {
        let Opened { named, trace, .. } = opened;
        let usual = if self.has_dates {
            Clock::Realtime
        } else {
            origin.destination().main_clock()
        };
        let target = Target {
            clock: self.to.clock.unwrap_or(usual),
            cpu: self.basis.cpu,
            is_fine: self.is_fine,
            has_dates: self.has_dates,
        };
        let plan = || {
            let decided = trace.decide(named.given, basis, self.basis.force)?;
            let timing = Timing::new(trace, &decided, origin, target)?;
            anyhow::Ok((timing, decided))
        };
        let planned = plan().with_context(|| trace.name().to_owned());
        planned.map_err(|error| self.advise(named, trace.name(), error))
    }

    fn open(&self, named: &Named, machine: usize, source: &Source) -> Result<Trace> {
        let mut options = Options {
            locator: named.locator.clone(),
            day: None,
            boot: self.basis.boot.boot,
        };
        match Trace::open(source, &options) {
            Err(error)
                if matches!(
                    error.root(),
                    crate::base::Error::Trace(crate::base::error::TraceError::NeedsDay)
                ) =>
            {
                let recordings = &self.machines.0[machine].recordings;
                options.day = Some(day::of(source, recordings, self.basis).context(error)?);
                Ok(Trace::open(source, &options)?)
            }
            opened => Ok(opened?),
        }
    }

    fn basis(&self, machine: usize, is_destination: bool, traces: &[Opened]) -> Result<Basis> {
        let (recordings, boot) = (&self.machines.0[machine].recordings, self.basis.boot.boot);
        if recordings.is_empty() {
            tell(
                "note: with no recording, the traces are taken to be of this boot of this machine",
            );
            let model = glance(&self.basis.table.options(), boot)?;
            return Ok(Basis::glanced(model.evidence));
        }
        let own = traces.iter().filter(|own| own.machine == machine);
        let sets: Vec<_> = own
            .flat_map(|own| own.trace.wanted(own.named.given))
            .collect();
        if !self.machines.are_several() {
            let input = recordings::open_for(recordings, boot, &sets)?;
            return Ok(Basis::recorded(
                input.model(&self.basis.table.options())?.evidence,
            ));
        }
        // The other machines' events may be anywhere in the destination's files.
        let input = if is_destination && !recordings::is_single(recordings) {
            Recordings::open(recordings, boot)?.boot_of(&sets)?
        } else {
            recordings::open_for(recordings, boot, &sets)?
        };
        Ok(Basis::recorded(machines::evidence(
            input,
            &self.basis.table,
        )?))
    }
}

pub fn is_gzip_name(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

impl Prepared {
    /// Has `fill` write the result, packed if the file's name asks for it, and says what was done.
    pub fn write(
        mut self,
        path: Option<&Path>,
        fill: impl FnOnce(&mut [(Trace, Timing)], &mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let inputs: Vec<&Path> = self.inputs.iter().map(PathBuf::as_path).collect();
        let written = output::write(path, &inputs, |sink| {
            if !path.is_some_and(is_gzip_name) {
                return fill(&mut self.traces, sink);
            }
            let mut packer = GzEncoder::new(sink, Compression::fast());
            fill(&mut self.traces, &mut packer)?;
            packer.finish()?;
            Ok(())
        });
        self.bar.finish_and_clear();
        written?;
        for ((trace, timing), decisions) in self.traces.iter().zip(&self.decisions) {
            tell(summary(trace, timing, decisions));
        }
        for (trace, timing) in &self.traces {
            if let Some(cause) = &timing.first_cut_off {
                let lines = units::plural(timing.tally.cut_off, "line");
                bail!(
                    "{}: {lines} got no time, and the rest were written. The first cannot be placed: {cause}. \
                     If that boot has a journal, give -r with what `journalctl -o json` prints",
                    timing.label_of(trace)
                );
            }
        }
        Ok(())
    }
}

fn summary(trace: &Trace, timing: &Timing, decisions: &[Decision]) -> String {
    let clocks = decisions.iter().map(|decision| {
        let (reading, reason) = (decision.readings[0], &decision.reason);
        // A binary format leaves no doubt of its unit.
        if trace.is_binary() {
            format!("{} ({reason})", reading.clock)
        } else {
            format!("{reading} ({reason})")
        }
    });
    let tally = timing.tally;
    let widest = tally.widest.widened(tally.rounding_ns);
    let mut parts = vec![format!(
        "{}: {} of {}, from {} to {}, {widest}",
        timing.label_of(trace),
        units::plural(trace.events(), "event"),
        trace.format_name(),
        clocks.collect::<Vec<_>>().join(" and "),
        timing.target()
    )];
    let marked = [
        (tally.logged, "placed by the logs"),
        (
            tally.extrapolated,
            "extrapolated, if the clocks held steady",
        ),
        (tally.interpolated, "interpolated where no line holds"),
        (
            tally.at_break,
            "on either side of a jump, a step or a suspend",
        ),
    ];
    for (count, words) in marked.into_iter().filter(|(count, _)| *count > 0) {
        parts.push(format!("{} {words}", units::count(count)));
    }
    if let Some(boot) = trace.boot {
        parts.push(format!(
            "only its boot {boot} was read, and --boot chooses another"
        ));
    }
    let remainder = trace.remainder();
    if remainder.other_lines > 0 {
        parts.push(format!(
            "{} with no time",
            units::plural(remainder.other_lines, "other line")
        ));
    }
    if remainder.is_unended {
        parts.push("its last line has no end, so it may be cut off".to_owned());
    }
    parts.join("; ")
}
