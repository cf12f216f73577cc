//! The report's plots, each with a sentence on how to read it.

use maud::{Markup, html};

use super::chart::{Chart, ChartAxis};
use crate::{
    conversion::Claim,
    diagnosis::report::{CheckId, ClockPlot, CpuOffset, Report, name_of},
    render::words::clipped,
};

/// An axis reaches at least this far, so that the noise of a fit does not look like a trend.
const NOISE_NS: f64 = 100.0;
const EVENTS_MARKED: usize = 100;
/// The style sheet has this many line styles.
const STYLES: usize = 6;

fn style(index: usize) -> String {
    format!("series s{}", index % STYLES)
}

/// A chart over the recording's time, with its events marked.
fn timeline(report: &Report, y: ChartAxis) -> Chart {
    let x = ChartAxis::linear(
        "time since the start (s)",
        [0.0, report.capture.duration_ns.as_secs_f64()],
        0.0,
    );
    let mut chart = Chart::new(x, y);
    for event in report
        .events
        .iter()
        .filter(|event| !event.is_before_the_run())
        .take(EVENTS_MARKED)
    {
        let label = match &event.author {
            Some(author) => format!("{}: {}", name_of(event.kind), clipped(&author.name)),
            None => name_of(event.kind),
        };
        chart.mark(event.during().middle().as_secs_f64(), &label);
    }
    chart
}

/// Plots the wall clock's offset from each reference. It is empty for a table of samples, which has
/// no wall clock.
pub fn wall_clock(report: &Report) -> Markup {
    const TITLE: &str = "The wall clock against its references";
    let lines = &report.plots.wall_offsets;
    if report.daemon.is_none() && lines.is_empty() {
        return html! {};
    }
    let limit = report.max_offset_ns.as_f64();
    let offsets = lines.iter().flat_map(|(_, line)| line).map(|point| point.1);
    let y = ChartAxis::of_time("wall clock minus reference", offsets.chain([-limit, limit]));
    let mut chart = timeline(report, y);
    let end = report.capture.duration_ns.as_secs_f64();
    let allowed = [(0.0, limit), (end, limit), (end, -limit), (0.0, -limit)];
    chart.draw("band", "allowed", [allowed]);
    for (index, (clock, line)) in lines.iter().enumerate() {
        chart.draw(&style(index), &clock.to_string(), [line]);
    }
    // A daemon that steers gently makes no event, and is marked where it was first seen.
    let has_event = |name: &String| {
        let mut authors = report
            .events
            .iter()
            .filter_map(|event| event.author.as_ref());
        authors.any(|author| author.name == *name)
    };
    for author in report.authors.iter().filter(|own| !has_event(&own.name)) {
        chart.mark(author.first_ns.as_secs_f64(), &clipped(&author.name));
    }
    let how = if lines.is_empty() {
        "This machine has no other clock that tells the time, so only the events are marked. \
         Record with --ntp HOST to add one."
    } else {
        "Above zero the wall clock is ahead. Each reference's own error comes on top of the band, \
         and the marks name who stepped or steered the clock."
    };
    chart.figure(TITLE, how)
}

pub fn drift(report: &Report) -> Markup {
    let plots = &report.plots.clocks;
    let gains = plots
        .iter()
        .flat_map(|plot| plot.gain.iter().flatten())
        .map(|point| point.1);
    let mut chart = timeline(
        report,
        ChartAxis::of_time("time gained", gains.chain([-NOISE_NS, NOISE_NS])),
    );
    for (index, plot) in plots.iter().enumerate() {
        chart.draw(&style(index), &plot.clock.to_string(), &plot.gain);
    }
    let baseline = if report.declared.is_some() {
        "its declared frequency"
    } else {
        "its fitted frequency, since none is declared"
    };
    let how = format!(
        "What each fitted clock gains on the counter at {baseline}. A straight line is a steady \
         rate, a bend is a slew, and after a jump the line starts again from zero."
    );
    chart.figure("Drift against the counter", &how)
}

pub fn residuals(report: &Report, plot: &ClockPlot) -> Markup {
    let errors = plot.errors.iter().filter_map(|error| error.2.ns());
    let widest = errors.max().unwrap_or(0) as f64;
    // A wide bracket says nothing against the model, so only the ends that could contradict it set
    // the scale.
    let telling = plot
        .floor
        .iter()
        .map(|point| point.1.max(0.0))
        .chain(plot.ceiling.iter().map(|point| point.1.min(0.0)));
    let mut chart = timeline(
        report,
        ChartAxis::of_time(
            "clock minus model",
            telling.chain([-2.0 * widest, 2.0 * widest]),
        ),
    );
    for (claim, label) in [(Claim::Bound, "bound"), (Claim::Estimate, "estimate")] {
        let own = plot.errors.iter().filter(|error| error.2.claim == claim);
        let boxes: Vec<_> = own
            .filter_map(|&(start, end, accuracy)| {
                let ns = accuracy.ns()? as f64;
                Some([(start, ns), (end, ns), (end, -ns), (start, -ns)])
            })
            .collect();
        if !boxes.is_empty() {
            chart.draw("band", label, boxes);
        }
    }
    chart.draw("dots s0", "clock was at most", plot.ceiling.chunks(1));
    chart.draw("dots s1", "clock was at least", plot.floor.chunks(1));
    chart.figure(
        &format!("Residuals of {}", plot.clock),
        "The clock lay between the two rows of dots, which are the tightest readings of each \
         moment. All is well while zero does too. Dots at the very edge are from reads that were \
         interrupted.",
    )
}

pub fn page_error(report: &Report) -> Markup {
    let points = &report.plots.page_error;
    if points.is_empty() {
        let reason = report
            .check(CheckId::Userpage)
            .map_or(String::new(), |check| clipped(&check.summary));
        return html! {
            figure { h3 { "Error of the userpage" } p { "Nothing to plot: " (reason) "." } }
        };
    }

    let mut chart = timeline(
        report,
        ChartAxis::of_time(
            "userpage minus perf clock",
            points
                .iter()
                .map(|point| point.1)
                .chain([-NOISE_NS, NOISE_NS]),
        ),
    );
    chart.draw("dots large s0", "", points.chunks(1));
    chart.figure(
        "Error of the userpage",
        "Each dot is a fresh page of one CPU against the fitted perf clock. They should stay \
         within that clock's bound of zero.",
    )
}

pub fn cpus(report: &Report) -> Markup {
    if report.cpus.is_empty() {
        return html! {};
    }
    let ends = |cpu: &CpuOffset| {
        [cpu.offset_ticks_min, cpu.offset_ticks_max]
            .map(|ticks| (f64::from(cpu.cpu), ticks.as_f64()))
    };
    let last = report.cpus.iter().map(|cpu| cpu.cpu).max().unwrap_or(0);
    let x = ChartAxis::numbering("CPU", last);
    let y = ChartAxis::linear(
        "ahead of the first CPU (ticks)",
        report
            .cpus
            .iter()
            .flat_map(ends)
            .map(|end| end.1)
            .chain([0.0]),
        0.1,
    );
    let mut chart = Chart::new(x, y);
    let thickness = if report.cpus.len() > 64 { "" } else { "thick" };
    chart.draw(
        &format!("{thickness} s0"),
        "in step",
        report.cpus.iter().filter(|cpu| !cpu.is_skewed()).map(ends),
    );
    chart.draw(
        "thick bad",
        "out of step",
        report.cpus.iter().filter(|cpu| cpu.is_skewed()).map(ends),
    );
    chart.figure(
        "Offsets between CPUs",
        "Each bar surely contains that CPU's counter minus the first CPU's. A bar that misses \
         zero is a skewed CPU.",
    )
}

pub fn widths(report: &Report) -> Markup {
    let points: Vec<(f64, f64)> = report
        .plots
        .widths
        .iter()
        .map(|&(width, count)| (width.max(1.0), count))
        .collect();
    let x = ChartAxis::logarithmic("bracket width (ns)", points.iter().map(|point| point.0));
    let mut chart = Chart::new(
        x,
        ChartAxis::logarithmic("samples", points.iter().map(|point| point.1).chain([1.0])),
    );
    chart.draw(
        "s0",
        "",
        points
            .iter()
            .map(|&(width, count)| [(width, 0.0), (width, count)]),
    );
    chart.figure(
        "Bracket widths",
        "How long each reading of the main clock took. The narrow ones set the bound; a tail to \
         the right is interrupts, and does no harm.",
    )
}

pub fn allan(report: &Report) -> Markup {
    let points = || report.stability.iter().filter(|point| point.oadev > 0.0);
    if points().next().is_none() {
        return html! {};
    }
    let x = ChartAxis::logarithmic("averaging time, tau (s)", points().map(|point| point.tau_s));
    let mut chart = Chart::new(
        x,
        ChartAxis::logarithmic("Allan deviation (s/s)", points().map(|point| point.oadev)),
    );
    for (index, plot) in report.plots.clocks.iter().enumerate() {
        let line: Vec<_> = points()
            .filter(|point| point.clock == plot.clock)
            .map(|point| (point.tau_s, point.oadev))
            .collect();
        chart.draw(&style(index), &plot.clock.to_string(), [line]);
    }
    let decimation = points()
        .map(|point| point.decimation)
        .max()
        .filter(|&factor| factor > 1);
    let note = decimation.map_or(String::new(), |factor| {
        format!(" The samples were decimated, to as few as 1 in {factor}.")
    });
    let how = format!(
        "How steady the counter is against each clock. A line that falls as 1/tau is the noise of \
         reading; where it levels off or rises, the rates really wander.{note}"
    );
    chart.figure("Allan deviation", &how)
}
