//! Facts about this machine, from procfs, sysfs and the kernel log. Only named facts are taken, so
//! no hostname, serial number, UUID or address can get in.

use std::{
    fs::{
        File, {self},
    },
    io::{ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    base::{
        Error, Nanos,
        cpus::CpuList,
        time::{MICROSECOND, SECOND},
    },
    capture::sys::counter,
    recording::observation::{Host, LogLine, TimeNamespace},
};

pub const CLOCKSOURCE_FOLDER: &str = "/sys/devices/system/clocksource/clocksource0";

const CPU_FLAGS: [&str; 14] = [
    "tsc",
    "constant_tsc",
    "nonstop_tsc",
    "nonstop_tsc_s3",
    "tsc_known_freq",
    "tsc_reliable",
    "tsc_adjust",
    "tsc_deadline_timer",
    "rdtscp",
    "art",
    "arat",
    "hypervisor",
    "ecv",
    "evtstrm",
];
const BOOT_OPTIONS: [&str; 23] = [
    "clocksource",
    "clock",
    "tsc",
    "notsc",
    "tsc_early_khz",
    "tsc_khz",
    "hpet",
    "nohpet",
    "no-kvmclock",
    "no-kvmclock-vsyscall",
    "no-vmw-sched-clock",
    "nohz",
    "nohz_full",
    "isolcpus",
    "highres",
    "idle",
    "skew_tick",
    "processor.max_cstate",
    "intel_idle.max_cstate",
    "nolapic_timer",
    "no_timer_check",
    "pmtmr",
    "lockdown",
];
/// Only kernel log lines with one of these in them are recorded.
const LOG_TOPICS: [&str; 6] =
    ["clocksource", "tsc:", "TSC", "arch_timer:", "sched_clock:", "kvm-clock: using sched"];

/// A small file's contents, trimmed; empty if it cannot be read.
pub fn read_text(path: &str) -> String {
    fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()).unwrap_or_default()
}

fn cpu_list(name: &str) -> CpuList {
    read_text(&format!("/sys/devices/system/cpu/{name}")).parse().unwrap_or_default()
}

pub fn online_cpus() -> CpuList {
    let online = cpu_list("online");
    if !online.0.is_empty() {
        return online;
    }
    // Without sysfs, the CPUs that this process may use will have to do.
    let status = read_text("/proc/self/status");
    value_of(&status, "Cpus_allowed_list").and_then(|list| list.parse().ok()).unwrap_or_default()
}

fn value_of<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim())
}

pub fn describe() -> Host {
    let uname = rustix::system::uname();
    // Reading on would have the kernel ask every CPU for its frequency.
    let mut first_cpu = Vec::new();
    let _ = File::open("/proc/cpuinfo").and_then(|file| file.take(8192).read_to_end(&mut first_cpu));
    let cpuinfo = String::from_utf8_lossy(&first_cpu);
    let cpu = |key| value_of(&cpuinfo, key);
    let arm_model = || Some(format!("implementer {} part {}", cpu("CPU implementer")?, cpu("CPU part")?));
    let flags = cpu("flags").or(cpu("Features")).unwrap_or_default().split_whitespace();
    let dmi = |name| read_text(&format!("/sys/class/dmi/id/{name}"));
    Host {
        kernel: uname.release().to_string_lossy().into_owned(),
        architecture: uname.machine().to_string_lossy().into_owned(),
        cpu_model: cpu("model name").map(str::to_owned).or_else(arm_model).unwrap_or_default(),
        microcode: cpu("microcode").unwrap_or_default().to_owned(),
        cpu_flags: flags.filter(|flag| CPU_FLAGS.contains(flag)).map(str::to_owned).collect(),
        hypervisor: counter::hypervisor().unwrap_or_else(|| read_text("/sys/hypervisor/type")),
        bios: ["bios_vendor", "bios_version", "bios_date"].map(dmi).join(" ").trim().to_owned(),
        clocksources: read_text(&format!("{CLOCKSOURCE_FOLDER}/available_clocksource"))
            .split_whitespace()
            .map(str::to_owned)
            .collect(),
        boot_options: boot_options(&read_text("/proc/cmdline")),
        spared_cpus: cpu_list("isolated").iter().chain(cpu_list("nohz_full").iter()).collect(),
        declared: counter::declared(),
        time_namespace: time_namespace(&read_text("/proc/self/timens_offsets")),
    }
}

fn boot_options(command_line: &str) -> Vec<String> {
    let concerns_clocks = |option: &&str| {
        let name = option.split('=').next().unwrap_or_default();
        BOOT_OPTIONS.contains(&name) || name.starts_with("clocksource.")
    };
    command_line
        .split_whitespace()
        .take_while(|&option| option != "--")
        .filter(concerns_clocks)
        .map(str::to_owned)
        .collect()
}

fn time_namespace(offsets: &str) -> Option<TimeNamespace> {
    let offset = |names: [&str; 2]| {
        offsets.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, seconds, ns] if names.contains(&name) => {
                seconds.parse::<i64>().ok()?.checked_mul(SECOND)?.checked_add(ns.parse().ok()?)
            }
            _ => None,
        })
    };
    // Linux 5.6 printed the clocks' ids.
    let namespace =
        TimeNamespace { monotonic_ns: offset(["monotonic", "1"])?, boottime_ns: offset(["boottime", "7"])? };
    (namespace != TimeNamespace::default()).then_some(namespace)
}

/// Makes sure that sampling will not run out of descriptors half-way through the CPUs.
pub fn reserve_descriptors(cpus: usize) -> Result<(), Error> {
    const PER_CPU: u64 = 4;
    const OTHERS: u64 = 48;
    let (needed, limit) = (cpus as u64 * PER_CPU + OTHERS, getrlimit(Resource::Nofile));
    let raised = Rlimit { current: Some(needed), maximum: limit.maximum.map(|maximum| maximum.max(needed)) };
    match limit.current.filter(|&current| current < needed) {
        Some(current) => setrlimit(Resource::Nofile, raised).map_err(|_| {
            Error::Capture(format!("sampling {cpus} CPUs takes {needed} open files, and the limit is {current}: raise `ulimit -n`, or choose CPUs with -C"))
        }),
        None => Ok(()),
    }
}

/// The kernel's messages about its clocks, if this process may read them.
pub struct KernelLog(Option<File>);

impl KernelLog {
    pub fn open() -> Self {
        Self(File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg").ok())
    }

    /// The lines logged since the last call.
    pub fn read(&mut self) -> Vec<LogLine> {
        // Enough for any log buffer, and an end to it if something floods the log.
        const MOST_RECORDS: usize = 100_000;
        let (mut lines, mut record) = (Vec::new(), [0; 8192]);
        let Some(log) = &mut self.0 else { return lines };
        for _ in 0..MOST_RECORDS {
            match log.read(&mut record) {
                Ok(length @ 1..) => lines.extend(log_line(&String::from_utf8_lossy(&record[..length]))),
                // Records were overwritten before they were read.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                _ => break,
            }
        }
        lines
    }
}

/// A record is `priority,sequence,microseconds,flags;text`. Priorities from 8 up come from userspace.
fn log_line(record: &str) -> Option<LogLine> {
    let (prefix, text) = record.lines().next()?.split_once(';')?;
    let mut numbers = prefix.split(',').map(|number| number.parse::<i64>().ok());
    let (priority, microseconds) = (numbers.next()??, numbers.nth(1)??);
    // The command line may mention a clocksource, along with UUIDs and addresses.
    let is_wanted =
        LOG_TOPICS.iter().any(|topic| text.contains(topic)) && !text.contains('=') && !text.contains('/');
    (priority < 8 && is_wanted)
        .then(|| LogLine { logged: Nanos(microseconds.saturating_mul(MICROSECOND)), text: text.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clock_options_are_taken_from_the_command_line() {
        let options = boot_options(
            "root=UUID=1234 ip=192.0.2.1 tsc=reliable clocksource.verify_n_cpus=2 nohpet -- tsc=init",
        );
        assert_eq!(options, ["tsc=reliable", "clocksource.verify_n_cpus=2", "nohpet"]);
    }

    #[test]
    fn only_the_kernels_own_clock_lines_are_taken_from_the_log() {
        let taken =
            log_line("6,90,283080,-;clocksource: Switched to clocksource tsc\n SUBSYSTEM=x\n").unwrap();
        assert_eq!(
            (taken.logged, taken.text.as_str()),
            (Nanos(283_080_000), "clocksource: Switched to clocksource tsc")
        );
        assert_eq!(log_line("6,1,0,-;Command line: root=UUID=1234 clocksource=hpet"), None);
        assert_eq!(log_line("14,99,5,-;clocksource: written by a user"), None);
    }

    #[test]
    fn a_namespace_without_offsets_is_no_namespace() {
        assert_eq!(time_namespace("monotonic 0 0\nboottime 0 0"), None);
        let shifted = time_namespace("monotonic   -2   500000000\nboottime 86400 0").unwrap();
        assert_eq!((shifted.monotonic_ns, shifted.boottime_ns), (-1_500_000_000, 86_400 * SECOND));
    }
}
