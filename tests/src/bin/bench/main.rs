//! `cargo xtask bench`: each target beside its baseline, measured in one run. docs/performance.md
//! has the method.

mod accuracy;
mod alignment;
mod arrays;
mod baseline;
mod bounds;
mod captures;
mod disk;
mod hooks;
mod journal;
mod live_model;
mod logs;
mod machines;
mod overhead;
mod report;
mod throughput;
mod traces;

use std::process::ExitCode;

const GROUPS: [(&str, fn()); 20] = [
    ("short", accuracy::short_runs),
    ("long", accuracy::long_runs),
    ("bounds", bounds::against_threads),
    ("tables", bounds::against_the_plain_rule),
    ("overhead", overhead::backends),
    ("probe", overhead::probe),
    ("hooks", hooks::on_system_calls),
    ("limit", overhead::highest_rate),
    ("watch", disk::days_of_watch),
    ("report", report::all),
    ("convert", throughput::convert),
    ("arrays", arrays::against_numpy),
    ("traces", traces::retime_and_merge),
    ("logs", logs::against_log_mergers),
    ("captures", captures::against_wireshark),
    ("alignment", alignment::captures_and_ranks),
    ("journal", journal::against_journalctl),
    ("server", machines::against_chronyd),
    ("machines", machines::many_machines),
    ("live", live_model::all),
];

/// Prints a row of a Markdown table. `is_met` is `None` where there is no target.
fn row(what: &str, measured: &str, baseline: &str, target: &str, is_met: Option<bool>) {
    let verdict = is_met.map_or("", |is_met| if is_met { "met" } else { "**missed**" });
    println!("| {what} | {measured} | {baseline} | {target} | {verdict} |");
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2].midpoint(values[(values.len() - 1) / 2])
}

fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::MIN, f64::max)
}

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if wanted == [baseline::QUANTA] {
        baseline::print_quanta_hz();
        return ExitCode::SUCCESS;
    }
    let names = GROUPS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!(
            "there is no group {unknown}; the groups are {}",
            names.join(", ")
        );
        return ExitCode::FAILURE;
    }
    println!("| what | clockcorr | baseline | target | |\n|---|---|---|---|---|");
    for (name, run) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            run();
        }
    }
    ExitCode::SUCCESS
}
