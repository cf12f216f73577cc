//! Records this machine while two logs are written on different clocks, prints the verdict, and merges the logs.
//! It builds with `--no-default-features --features traces`, and so without clap or tokio.

use std::{
    fs::{self, File},
    io, thread,
    time::{Duration, SystemTime},
};

use clockcorr::{Clock, LiveModel, Merge, MergeFormat, RecordOptions, TraceFile, TraceOptions};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let [recording, by_wall, by_counter] =
        ["clocks.mcap", "server.log", "worker.log"].map(|name| folder.path().join(name));

    let sink = File::create(&recording)?;
    let recorder = thread::spawn(|| {
        let mut options = RecordOptions::default();
        options.rate_hz = 500;
        clockcorr::record_with(&options, Duration::from_secs(3), sink)
    });
    let (mut server, mut worker) = (Vec::new(), Vec::new());
    for number in 1..=3 {
        thread::sleep(Duration::from_millis(700));
        let now = SystemTime::UNIX_EPOCH.elapsed()?;
        server.push(format!(
            "{}.{:09} request {number}\n",
            now.as_secs(),
            now.subsec_nanos()
        ));
        thread::sleep(Duration::from_millis(1));
        worker.push(format!("{} reply {number}\n", LiveModel::counter()));
    }
    fs::write(&by_wall, server.concat())?;
    fs::write(&by_counter, worker.concat())?;

    let report = recorder.join().map_err(|_| "the recorder panicked")??;
    println!("verdict: {}", report.verdict);
    for finding in &report.findings {
        println!("{}: {}", finding.code, finding.summary);
    }

    let traces = [
        TraceFile::new(by_wall).on(Clock::Realtime),
        TraceFile::new(by_counter).on(Clock::Counter),
    ];
    let merge = Merge::prepare(
        &traces,
        MergeFormat::Text,
        &TraceOptions::with_recording(recording),
    )?;
    for summary in merge.write(io::stdout().lock())? {
        eprintln!("{summary}");
    }
    Ok(())
}
