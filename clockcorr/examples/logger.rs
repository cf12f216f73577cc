//! A logger that stamps events with the counter, and finds their times when it writes them out.
//!
//! With the path of a page that `clockcorr watch --publish` keeps, it goes by that.

use std::{env, thread, time::Duration};

use clockcorr::{Clock, LiveModel};

const SECOND: i64 = 1_000_000_000;

fn main() -> Result<(), clockcorr::Error> {
    let model = match env::args_os().nth(1) {
        Some(path) => LiveModel::open(path)?,
        None => LiveModel::start()?,
    };

    let mut events = Vec::new();
    for event in 0..5 {
        events.push((LiveModel::counter(), event));
        thread::sleep(Duration::from_millis(100));
    }

    for (stamp, event) in events {
        match model.time(Clock::Realtime, stamp) {
            Ok(time) => {
                let (seconds, ns) = (time.value.0 / SECOND, time.value.0 % SECOND);
                println!("{seconds}.{ns:09} +-{} ns event {event}", time.bound_ns);
            }
            Err(refusal) => println!("{stamp} ticks ({refusal}) event {event}"),
        }
    }
    Ok(())
}
