//! Describes this machine for a recording, from procfs and sysfs. Only the facts that are listed
//! here are taken, so no hostname, serial number, UUID or address can get in.

use std::{
    fs::{self, File},
    io::{self, Read},
};

use sha2::{Digest, Sha256};

use super::{
    files::{CLOCKSOURCE_FOLDER, cpu_list, names_in, online_cpus, read_text, value_of},
    topology,
};
use crate::{
    base::{Span, cpus::CpuList, identity::BootToken, time::SECOND},
    capture::sys::{affinity, counter},
    recording::observation::{Host, TimeNamespace},
};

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

pub fn describe() -> Host {
    let uname = rustix::system::uname();
    // Reading on would have the kernel ask every CPU for its frequency.
    let mut first_cpu = Vec::new();
    let _ =
        File::open("/proc/cpuinfo").and_then(|file| file.take(8192).read_to_end(&mut first_cpu));
    let cpuinfo = String::from_utf8_lossy(&first_cpu);
    let cpu = |key| value_of(&cpuinfo, key);
    let arm_model = || {
        Some(format!(
            "implementer {} part {}",
            cpu("CPU implementer")?,
            cpu("CPU part")?
        ))
    };
    let flags = cpu("flags")
        .or(cpu("Features"))
        .unwrap_or_default()
        .split_whitespace();
    let dmi = |name| read_text(&format!("/sys/class/dmi/id/{name}"));
    Host {
        kernel: uname.release().to_string_lossy().into_owned(),
        architecture: uname.machine().to_string_lossy().into_owned(),
        cpu_model: cpu("model name")
            .map(str::to_owned)
            .or_else(arm_model)
            .unwrap_or_default(),
        microcode: cpu("microcode").unwrap_or_default().to_owned(),
        cpu_flags: flags
            .filter(|flag| CPU_FLAGS.contains(flag))
            .map(str::to_owned)
            .collect(),
        hypervisor: counter::hypervisor().unwrap_or_else(hypervisor_by_firmware),
        bios: ["bios_vendor", "bios_version", "bios_date"]
            .map(dmi)
            .join(" ")
            .trim()
            .to_owned(),
        clocksources: read_text(&format!("{CLOCKSOURCE_FOLDER}/available_clocksource"))
            .split_whitespace()
            .map(str::to_owned)
            .collect(),
        boot_options: boot_options(&read_text("/proc/cmdline")),
        spared_cpus: spared_cpus(),
        declared: counter::declared(),
        time_namespace: own_time_namespace().ok().flatten(),
        cpuid: counter::cpuid(),
        sockets: topology::sockets(&online_cpus()),
        tsc_adjust: Vec::new(),
        ptp_clocks: Some(names_in("/sys/class/ptp")),
    }
}

/// arm64 has no instruction that names the hypervisor, but its firmware describes the machine.
fn hypervisor_by_firmware() -> String {
    const MACHINES: [(&str, &str); 7] = [
        ("dummy-virt", "QEMU or KVM"),
        ("QEMU", "QEMU or KVM"),
        ("Google Compute Engine", "KVM"),
        ("Microsoft Corporation Virtual Machine", "Hyper-V"),
        ("VMware", "VMware"),
        ("Parallels", "Parallels"),
        ("Apple Virtualization", "Apple"),
    ];
    let files = [
        "/sys/class/dmi/id/sys_vendor",
        "/sys/class/dmi/id/product_name",
        "/sys/firmware/devicetree/base/compatible",
    ];
    let described = files.map(read_text).join(" ");
    match MACHINES.iter().find(|(word, _)| described.contains(word)) {
        Some((_, name)) => (*name).to_owned(),
        None => read_text("/sys/hypervisor/type"),
    }
}

/// The CPUs that `isolcpus` or `nohz_full` keeps free of ordinary work.
fn spared_cpus() -> CpuList {
    let (isolated, tickless) = (cpu_list("isolated"), cpu_list("nohz_full"));
    isolated.iter().chain(tickless.iter()).collect()
}

/// The CPUs to sample if none is named. A cpuset or `taskset` may allow only some.
pub fn default_cpus(online: &CpuList, spared: &CpuList) -> CpuList {
    let usable = online.without(spared);
    match affinity::allowed() {
        Ok(allowed) => CpuList(&usable.0 & &allowed.0),
        Err(_) => usable,
    }
}

/// [`default_cpus`], as the machine is now.
pub fn usable_cpus() -> CpuList {
    default_cpus(&online_cpus(), &spared_cpus())
}

/// How this process's time namespace shifts its clocks, or `None` if it does not.
///
/// It fails if /proc cannot tell. `timens_offsets` describes the namespace of the process's
/// children, which need not be the process's own.
pub fn own_time_namespace() -> io::Result<Option<TimeNamespace>> {
    /// `PROC_TIME_INIT_INO`
    const INITIAL: &str = "time:[4026531834]";
    let namespace = |name| fs::read_link(format!("/proc/self/ns/{name}")).ok();
    match namespace("time") {
        Some(own) if own.as_os_str() == INITIAL => Ok(None),
        Some(own) if Some(&own) == namespace("time_for_children").as_ref() => Ok(time_namespace(
            &fs::read_to_string("/proc/self/timens_offsets")?,
        )),
        // This kernel has no time namespaces.
        None if namespace("mnt").is_some() => Ok(None),
        _ => Err(io::Error::new(
            io::ErrorKind::NotFound,
            "/proc/self does not show how this process's time namespace shifts its clocks",
        )),
    }
}

pub fn boot_id() -> io::Result<String> {
    const PATH: &str = "/proc/sys/kernel/random/boot_id";
    match fs::read_to_string(PATH) {
        Ok(id) => Ok(id.trim().to_owned()),
        Err(error) => Err(io::Error::new(error.kind(), format!("{PATH}: {error}"))),
    }
}

/// A hash that identifies this boot. The boot id itself is not recorded, since journals and other
/// programs show it.
pub fn boot_token() -> Option<BootToken> {
    let id = boot_id().ok().filter(|id| !id.is_empty())?;
    let hash = Sha256::digest(format!("clockcorr boot token\n{id}"));
    Some(BootToken(format!(
        "{:032x}",
        u128::from_be_bytes(*hash.first_chunk()?)
    )))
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
        offsets.lines().find_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                [name, seconds, ns] if names.contains(&name) => seconds
                    .parse::<i64>()
                    .ok()?
                    .checked_mul(SECOND)?
                    .checked_add(ns.parse().ok()?)
                    .map(Span),
                _ => None,
            },
        )
    };
    // Linux 5.6 printed the clocks' ids.
    let namespace = TimeNamespace {
        monotonic_ns: offset(["monotonic", "1"])?,
        boottime_ns: offset(["boottime", "7"])?,
        measured_within_ns: None,
    };
    (namespace != TimeNamespace::default()).then_some(namespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_clock_options_are_taken_from_the_command_line() {
        let options = boot_options(
            "root=UUID=1234 ip=192.0.2.1 tsc=reliable clocksource.verify_n_cpus=2 nohpet -- \
             tsc=init",
        );
        assert_eq!(
            options,
            ["tsc=reliable", "clocksource.verify_n_cpus=2", "nohpet"]
        );
    }

    #[test]
    fn a_namespace_without_offsets_is_no_namespace() {
        assert_eq!(time_namespace("monotonic 0 0\nboottime 0 0"), None);
        let shifted = time_namespace("monotonic   -2   500000000\nboottime 86400 0").unwrap();
        assert_eq!(
            (shifted.monotonic_ns, shifted.boottime_ns),
            (Span::from_millis(-1500), Span::from_secs(86_400))
        );
    }
}
