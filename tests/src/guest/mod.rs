//! Boots a real kernel under QEMU's software emulation and runs a shell script in it. Faults are
//! injected there, and never on the host. `cargo xtask vm` provides the images.

mod migration;

use std::{
    collections::BTreeMap,
    fs,
    io::{Read, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use crate::{
    json::{Report, float},
    run::{Ran, Scratch, keep},
};

const TIME_LIMIT: Duration = Duration::from_secs(400);
/// A guest that has not booted by now has hung. A boot normally takes a tenth of this.
const BOOT_LIMIT: Duration = Duration::from_secs(100);
/// How often a guest is booted that hangs before clockcorr has run in it.
pub const BOOT_ATTEMPTS: u32 = 3;

/// The kernel option that tells an x86 guest its TSC's frequency times `factor`. The guest's TSC is
/// the host's, and calibrating it under emulation can fail.
pub fn tsc_khz_option(factor: f64) -> String {
    let report = Scratch::default()
        .run("record -d 200ms --backend user --format json")
        .report();
    format!(
        "tsc_early_khz={:.0}",
        float(&report.segments("monotonic_raw")[0]["hz"]) * factor / 1e3
    )
}

/// A running guest.
#[derive(Debug)]
pub struct Guest {
    scratch: Scratch,
    arguments: Vec<String>,
    qemu: Child,
    deadline: Instant,
}

impl Drop for Guest {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}

impl Guest {
    /// Boots an image, such as `x86-6.1`, with extra kernel options and QEMU arguments.
    ///
    /// A scenario calls `settle` before it runs clockcorr. A guest that hangs or dies before that
    /// says nothing about clockcorr, so it is booted again. Nothing later is ever repeated.
    #[track_caller]
    pub fn boot(image: &str, kernel_options: &str, qemu_arguments: &str, scenario: &str) -> Self {
        Self::boot_with(image, kernel_options, qemu_arguments, &[], scenario)
    }

    /// [`Self::boot`], with some of the host's programs in `/bin`.
    #[track_caller]
    pub fn boot_with(
        image: &str,
        kernel_options: &str,
        qemu_arguments: &str,
        programs: &[PathBuf],
        scenario: &str,
    ) -> Self {
        for attempt in 1..=BOOT_ATTEMPTS {
            let mut guest = Self::start(image, kernel_options, qemu_arguments, programs, scenario);
            match guest.printed("@settled", Instant::now() + BOOT_LIMIT) {
                Ok(_) => return guest,
                Err(failure) => eprintln!("boot {attempt} of {image} failed: {failure}"),
            }
        }
        panic!("{image} does not boot");
    }

    fn start(
        image: &str,
        kernel_options: &str,
        qemu_arguments: &str,
        programs: &[PathBuf],
        scenario: &str,
    ) -> Self {
        let images = std::env::var_os("CLOCKCORR_GUESTS")
            .expect("run the guest tests with `cargo xtask vm`");
        let (folder, scratch) = (PathBuf::from(images).join(image), Scratch::default());
        scratch.write("init", include_str!("init.sh"));
        scratch.write("scenario", scenario);
        let pack = r#"chmod +x init; mkdir -p root/bin; mv init scenario root; cd root
            for program; do
                strip -o "bin/${program##*/}" "$program"
                cp -L --parents $(ldd "$program" | grep -o '\s/[^ ]*') .
            done
            { cat "$0"; find . -mindepth 1 | cpio --quiet -o -H newc; } >../initrd"#;
        Ran::of(
            scratch
                .program("sh")
                .args(["-ec", pack])
                .arg(folder.join("root.cpio"))
                .args(programs),
        )
        .exits(0);

        let (machine, options) = if image.starts_with("x86") {
            // Under emulation the kernel does not trust the TSC unless it is told to.
            let trust = if kernel_options.contains("tsc=") {
                ""
            } else {
                "tsc=reliable"
            };
            (
                "qemu-system-x86_64 -M q35 -cpu max",
                format!(
                    "console=ttyS0 {trust} no_timer_check {}",
                    tsc_khz_option(1.0)
                ),
            )
        } else {
            (
                "qemu-system-aarch64 -M virt -cpu neoverse-n1,midr=0x413fd0c1",
                "console=ttyAMA0".to_owned(),
            )
        };
        let common = "-accel tcg -smp 2 -m 512 -nic none -display none -monitor none -no-reboot \
                      -initrd initrd -chardev \
                      socket,id=console,path=keys,server=on,wait=off,logfile=console,logappend=on \
                      -serial chardev:console -qmp unix:qmp,server=on,wait=off";
        let mut arguments: Vec<String> = [machine, common, qemu_arguments]
            .join(" ")
            .split_whitespace()
            .map(str::to_owned)
            .collect();
        arguments.extend([
            "-kernel".to_owned(),
            folder.join("vmlinuz").display().to_string(),
        ]);
        arguments.extend([
            "-append".to_owned(),
            format!("{options} loglevel=7 panic=-1 {kernel_options}"),
        ]);
        let qemu = start(&scratch, &arguments, &[]);
        Self {
            scratch,
            arguments,
            qemu,
            deadline: Instant::now() + TIME_LIMIT,
        }
    }

    /// Waits until the guest has printed `marker`, and returns all that it has printed.
    #[track_caller]
    pub fn wait_for(&mut self, marker: &str) -> String {
        match self.printed(marker, self.deadline) {
            Ok(console) => console,
            Err(failure) => panic!("{failure}"),
        }
    }

    /// Whether the guest prints `marker` in the time that a boot may take.
    pub fn goes_on_to(&mut self, marker: &str) -> bool {
        let printed = self.printed(marker, Instant::now() + BOOT_LIMIT);
        printed
            .inspect_err(|failure| eprintln!("{failure}"))
            .is_ok()
    }

    fn printed(&mut self, marker: &str, deadline: Instant) -> Result<String, String> {
        const LINES_SHOWN: usize = 40;
        loop {
            let ended = self.qemu.try_wait().expect("QEMU is a child");
            let console = fs::read(self.scratch.path("console")).unwrap_or_default();
            let console = String::from_utf8_lossy(&console).into_owned();
            if console.contains(marker) {
                return Ok(console);
            }
            if ended.is_some() || Instant::now() > deadline {
                let state = ended.map_or("still running".to_owned(), |status| status.to_string());
                let lines: Vec<&str> = console.lines().collect();
                let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
                return Err(format!(
                    "the guest never printed {marker} (QEMU: {state}):\n{last}"
                ));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Types an empty line on the console.
    pub fn press_enter(&mut self) {
        let mut keys = UnixStream::connect(self.scratch.path("keys")).expect("QEMU listens");
        keys.write_all(b"\n").expect("QEMU is running");
        // QEMU drops unread input when the connection closes; the echo shows that it was read.
        keys.read_exact(&mut [0]).expect("the guest echoes it");
    }

    /// Types an empty line after each `pause`, until the guest has printed `marker`.
    #[track_caller]
    pub fn press_enter_until(&mut self, marker: &str, pause: Duration) {
        while self.printed(marker, Instant::now() + pause).is_err()
            && Instant::now() < self.deadline
        {
            self.press_enter();
        }
        self.wait_for(marker);
    }

    /// Waits for the scenario to end.
    #[track_caller]
    pub fn finish(mut self) -> Outputs {
        let console = self.wait_for("@done");
        let file = |dump: &str| {
            let (name, hex) = dump.split_once('\n').expect("a name, then the contents");
            let digits: Vec<u8> = hex
                .chars()
                .take_while(|&c| c != '@')
                .filter_map(|c| Some(c.to_digit(16)? as u8))
                .collect();
            (
                name.trim().to_owned(),
                digits
                    .as_chunks()
                    .0
                    .iter()
                    .map(|[high, low]| high << 4 | low)
                    .collect(),
            )
        };
        let outputs = Outputs(console.split("@file ").skip(1).map(file).collect());
        for (name, bytes) in &outputs.0 {
            keep(name, bytes);
        }
        outputs
    }
}

fn start(scratch: &Scratch, arguments: &[String], more: &[&str]) -> Child {
    let mut qemu = scratch.program(&arguments[0]);
    qemu.args(&arguments[1..])
        .args(more)
        .stdout(Stdio::null())
        .stderr(Stdio::inherit())
        .spawn()
        .expect("QEMU is installed")
}

/// The files that a scenario left in `/out`.
#[derive(Debug)]
pub struct Outputs(pub BTreeMap<String, Vec<u8>>);

impl Outputs {
    /// A file as text.
    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(
            self.0
                .get(name)
                .unwrap_or_else(|| panic!("the guest left no {name}")),
        )
        .into_owned()
    }

    /// How a command that the scenario ran with `keep` or `record` ended.
    #[track_caller]
    pub fn ran(&self, name: &str) -> Ran {
        let [status, stdout, stderr] =
            ["status", "stdout", "stderr"].map(|part| self.text(&format!("{name}.{part}")));
        Ran {
            code: status.trim().parse().ok(),
            stdout,
            stderr,
        }
    }

    /// The report of a `record`, after making sure that the host gets the same verdicts from its
    /// recording.
    #[track_caller]
    pub fn report(&self, name: &str) -> Report {
        let (report, scratch) = (self.ran(name).report(), Scratch::default());
        scratch.write("guest.mcap", &self.0[&format!("{name}.mcap")]);
        assert_eq!(scratch.report("guest.mcap")["checks"], report["checks"]);
        report
    }
}
