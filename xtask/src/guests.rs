//! Kernels, root file systems and QEMU for the guest tests.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    debian::{self, Archive},
    dist::{self, AARCH64, Architecture, X86_64},
    shell::{Run, cached, command, recreate, target_dir},
    skips::unavailable,
};

/// Older versions have no network card with a working PTP clock.
const OLDEST_QEMU: u32 = 10;
pub const TIME_SERVER: &str = "tests/src/guest/time_server.c";
const LIVE_READER: &str = "tests/readers/live_reader.c";
const WORKLOAD: &str = "tests/readers/workload.c";

struct Guest {
    name: &'static str,
    architecture: Architecture,
    /// A metapackage, with `/SUITE` if it is not of the system's release.
    kernel: &'static str,
    /// They go to `/lib`.
    modules: &'static [&'static str],
    extras: Extras,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Extras {
    None,
    /// linuxptp's `phc_ctl`, and `chrt`.
    Tools,
    /// The host's systemd.
    Systemd,
    /// chronyd, systemd-timesyncd, and a server for them.
    Daemons,
    /// The host's tracers, a program for them to trace, and linuxptp's `hwstamp_ctl`.
    Tracers,
}

/// The tracers whose output the tests merge, and Debian's package of each.
pub const TRACERS: [(&str, &str); 5] = [
    ("bpftrace", "bpftrace"),
    ("perf", "linux-perf"),
    ("strace", "strace"),
    ("tcpdump", "tcpdump"),
    ("trace-cmd", "trace-cmd"),
];

const GUESTS: [Guest; 6] = [
    Guest {
        name: "x86-5.10",
        architecture: X86_64,
        kernel: "linux-image-amd64/bullseye",
        modules: &["pps_core", "ptp", "dca", "i2c-algo-bit", "igb"],
        extras: Extras::Systemd,
    },
    Guest {
        name: "x86-6.1",
        architecture: X86_64,
        kernel: "linux-image-amd64",
        modules: &["dca", "i2c-algo-bit", "igb"],
        extras: Extras::Tools,
    },
    Guest {
        name: "x86-tracers",
        architecture: X86_64,
        kernel: "linux-image-amd64",
        modules: &["dca", "i2c-algo-bit", "igb"],
        extras: Extras::Tracers,
    },
    Guest {
        name: "x86-6.12",
        architecture: X86_64,
        kernel: "linux-image-6.12-amd64",
        modules: &[],
        extras: Extras::None,
    },
    Guest {
        name: "x86-7",
        architecture: X86_64,
        kernel: "linux-image-amd64/trixie-backports",
        modules: &[],
        extras: Extras::Daemons,
    },
    Guest {
        name: "arm64-6.1",
        architecture: AARCH64,
        kernel: "linux-image-arm64",
        modules: &[],
        extras: Extras::None,
    },
];

/// Returns a folder that holds `NAME/vmlinuz` and `NAME/root.cpio` for each guest.
pub fn prepare() -> Result<PathBuf> {
    if !debian::is_debian() || !cfg!(target_arch = "x86_64") {
        return unavailable("guests are made of the packages of a Debian host on x86-64");
    }
    debian::install(&["cpio"])?;
    if !["qemu-system-x86_64", "qemu-system-aarch64"]
        .into_iter()
        .all(is_recent_qemu)
    {
        Archive::open(None)?.install_backports(&["qemu-system-x86", "qemu-system-arm"])?;
    }
    let images = target_dir().join("guests");
    for guest in &GUESTS {
        let parts = cached(
            &format!(
                "guest-{}-{:?}-{}",
                guest.name,
                guest.extras,
                guest.modules.len()
            ),
            |folder| download(guest, folder),
        )?;
        let folder = images.join(guest.name);
        let root = folder.join("root");
        recreate(&root)?;
        fs::copy(
            debian::file_with_prefix(&parts, "vmlinuz")?,
            folder.join("vmlinuz"),
        )?;
        command("cp -a")
            .arg(parts.join("root/."))
            .arg(&root)
            .run()?;
        fs::copy(dist::build(guest.architecture)?, root.join("bin/clockcorr"))?;
        let own_program = match guest.extras {
            Extras::Daemons => Some((TIME_SERVER, "bin/time_server")),
            Extras::Tracers => Some((WORKLOAD, "bin/workload")),
            _ => None,
        };
        let live_reader = (LIVE_READER, "bin/live_reader");
        for (source, program) in own_program.into_iter().chain([live_reader]) {
            dist::c_compiler(guest.architecture)?
                .arg("-Iclockcorr/include")
                .args([
                    "-static", "-O2", "-Wall", "-Wextra", "-Werror", source, "-o",
                ])
                .arg(root.join(program))
                .run()?;
        }
        command("sh -c")
            .arg("find . | cpio --quiet -o -H newc -R 0:0 > ../root.cpio")
            .current_dir(&root)
            .run()?;
    }
    Ok(images)
}

fn is_recent_qemu(program: &str) -> bool {
    let version = command(program).arg("--version").read().unwrap_or_default();
    let major = version
        .split_once("version ")
        .and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    major.is_some_and(|major: u32| major >= OLDEST_QEMU)
}

fn download(guest: &Guest, folder: &Path) -> Result<()> {
    let architecture = Some(guest.architecture.debian);
    let archive = Archive::open(architecture)?;
    let (bin, lib) = (subfolder(folder, "bin")?, subfolder(folder, "lib")?);
    archive.extract("busybox-static", &["*/bin/busybox"], &bin)?;

    let suite = guest.kernel.split_once('/').map(|(_, suite)| suite);
    let kernels = Archive::with_suite(architecture, suite)?;
    let modules = || guest.modules.iter().map(|module| format!("{module}.ko"));
    let mut members = vec!["*/vmlinuz*".to_owned()];
    members.extend(modules().map(|module| format!("*/{module}")));
    let members: Vec<&str> = members.iter().map(String::as_str).collect();
    kernels.extract(&kernels.kernel_behind(guest.kernel)?, &members, folder)?;
    for module in modules() {
        fs::rename(folder.join(&module), lib.join(&module))?;
    }

    match guest.extras {
        Extras::None => Ok(()),
        Extras::Tools => {
            archive.extract("linuxptp", &["*/sbin/phc_ctl"], &bin)?;
            archive.extract("util-linux", &["*/bin/chrt"], &bin)?;
            let loader = "ld-linux-x86-64.so.2";
            let libraries = ["*/libc.so.6", "*/libm.so.6", &format!("*-gnu/{loader}")];
            archive.extract("libc6", &libraries, &lib)?;
            fs::copy(lib.join(loader), subfolder(folder, "lib64")?.join(loader))?;
            Ok(())
        }
        Extras::Systemd => {
            debian::install(&["systemd"])?;
            let programs = "/lib/systemd/systemd /bin/systemctl";
            command(&format!("cp --parents {programs} root"))
                .current_dir(folder)
                .run()?;
            copy_libraries(programs, folder)
        }
        Extras::Daemons => {
            // The daemons are only unpacked: an installed one would steer this machine's clock.
            debian::install(&["systemd", "libgnutls30", "libnettle8", "libseccomp2"])?;
            archive.extract("chrony", &["*/sbin/chronyd"], &bin)?;
            archive.extract("systemd-timesyncd", &["*/systemd/systemd-timesyncd"], &bin)?;
            archive.extract("libsystemd-shared", &["*/libsystemd-shared-*.so"], &lib)?;
            copy_libraries("root/bin/chronyd root/bin/systemd-timesyncd", folder)
        }
        Extras::Tracers => {
            debian::install(&TRACERS.map(|(_, package)| package))?;
            archive.extract("linuxptp", &["*/sbin/hwstamp_ctl"], &bin)?;
            let programs = TRACERS.map(|(program, _)| program);
            for program in programs {
                fs::copy(Path::new("/usr/bin").join(program), bin.join(program))?;
            }
            let copies = programs.map(|program| format!("root/bin/{program}"));
            copy_libraries(&copies.join(" "), folder)
        }
    }
}

fn subfolder(folder: &Path, name: &str) -> Result<PathBuf> {
    let path = folder.join("root").join(name);
    fs::create_dir_all(&path)?;
    Ok(path)
}

/// Copies the host's libraries that `programs` need, to the same places in the guest.
fn copy_libraries(programs: &str, folder: &Path) -> Result<()> {
    let copy = format!("cp -L --parents $(ldd {programs} | grep -o '\\s/[^ ]*' | sort -u) root");
    command("sh -ec").arg(copy).current_dir(folder).run()
}
