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
pub const MEDDLER: &str = "tests/src/guest/meddler.c";
pub const STAMPER: &str = "tests/src/guest/stamper.c";
const LIVE_READER: &str = "tests/readers/live_reader.c";
const WORKLOAD: &str = "tests/readers/workload.c";

#[derive(Clone, Copy)]
struct Kernel {
    name: &'static str,
    architecture: Architecture,
    /// A metapackage, with `/SUITE` if it is not of the system's release.
    package: &'static str,
    /// The kernel modules for a network card with a PTP clock. They go to `/lib`.
    modules: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Extras {
    None,
    /// linuxptp's `phc_ctl`, and `chrt`.
    Tools,
    /// The host's systemd.
    Systemd,
    /// The host's systemd-journald, `journalctl` and `dmesg`, and a program that logs its wall time.
    Journal,
    /// chronyd, systemd-timesyncd, a server for them, and `phc_ctl`.
    Daemons,
    /// auditd, for the benchmark.
    Audit,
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

const IGB: &[&str] = &["dca", "i2c-algo-bit", "igb"];
const LINUX_5_10: Kernel = Kernel {
    name: "x86-5.10",
    architecture: X86_64,
    package: "linux-image-amd64/bullseye",
    modules: &["pps_core", "ptp", "dca", "i2c-algo-bit", "igb"],
};
const LINUX_6_1: Kernel = Kernel {
    name: "x86-6.1",
    architecture: X86_64,
    package: "linux-image-amd64",
    modules: IGB,
};
const LINUX_6_12: Kernel = Kernel {
    name: "x86-6.12",
    package: "linux-image-6.12-amd64",
    ..LINUX_6_1
};
const LINUX_7: Kernel = Kernel {
    name: "x86-7",
    package: "linux-image-amd64/trixie-backports",
    ..LINUX_6_1
};
const LINUX_ARM: Kernel = Kernel {
    name: "arm64-6.1",
    architecture: AARCH64,
    package: "linux-image-arm64",
    modules: &["i2c-algo-bit", "igb"],
};

const GUESTS: [(&str, Kernel, Extras); 11] = [
    ("x86-5.10", LINUX_5_10, Extras::Systemd),
    ("x86-5.10-daemons", LINUX_5_10, Extras::Daemons),
    ("x86-6.1", LINUX_6_1, Extras::Tools),
    ("x86-tracers", LINUX_6_1, Extras::Tracers),
    ("x86-6.12", LINUX_6_12, Extras::None),
    ("x86-6.12-daemons", LINUX_6_12, Extras::Daemons),
    ("x86-journal", LINUX_6_12, Extras::Journal),
    ("x86-audit", LINUX_6_12, Extras::Audit),
    ("x86-7", LINUX_7, Extras::Daemons),
    ("arm64-6.1", LINUX_ARM, Extras::None),
    ("arm64-6.1-daemons", LINUX_ARM, Extras::Daemons),
];

/// The packages of the libraries that chronyd and systemd-timesyncd load, beside the C library.
const DAEMON_LIBRARIES: &str = "libacl1 libaudit1 libblkid1 libcap-ng0 libcap2 libcrypt1 libffi8 \
    libgcrypt20 libgmp10 libgnutls30 libgpg-error0 libhogweed6 libidn2-0 libip4tc2 libkmod2 \
    liblz4-1 liblzma5 libmount1 libnettle8 libp11-kit0 libpam0g libpcre2-8-0 libseccomp2 \
    libselinux1 libssl3 libtasn1-6 libunistring2 libzstd1";
/// The packages of the libraries that auditd loads.
const AUDIT_LIBRARIES: &str = "libaudit1 libauparse0 libcap-ng0 libcom-err2 libgssapi-krb5-2 \
    libk5crypto3 libkeyutils1 libkrb5-3 libkrb5support0 libnsl2 libtirpc3 libwrap0";

/// Returns a folder that holds `NAME/vmlinuz` and `NAME/root.cpio` for each guest.
pub fn prepare() -> Result<PathBuf> {
    if !debian::is_debian() || !cfg!(target_arch = "x86_64") {
        return unavailable("guests are made of the packages of a Debian host on x86-64");
    }
    debian::install(&["cpio", "xz-utils"])?;
    if !["qemu-system-x86_64", "qemu-system-aarch64"]
        .into_iter()
        .all(is_recent_qemu)
    {
        Archive::open(None)?.install_backports(&["qemu-system-x86", "qemu-system-arm"])?;
    }
    let images = target_dir().join("guests");
    for (name, kernel, extras) in GUESTS {
        let architecture = kernel.architecture;
        let boot = cached(&format!("kernel-{}", kernel.name), |folder| {
            download_kernel(kernel, folder)
        })?;
        let programs = format!("programs-{}-{extras:?}", architecture.debian);
        let programs = cached(&programs, |folder| {
            download_programs(architecture, extras, folder)
        })?;
        let folder = images.join(name);
        let root = folder.join("root");
        recreate(&root)?;
        fs::copy(
            debian::file_with_prefix(&boot, "vmlinuz")?,
            folder.join("vmlinuz"),
        )?;
        command("cp -a")
            .args([programs.join("root/."), boot.join("root/.")])
            .arg(&root)
            .run()?;
        fs::copy(dist::build(architecture)?, root.join("bin/clockcorr"))?;
        let meddler = (MEDDLER, "bin/meddler");
        let own_programs: &[_] = match extras {
            Extras::Daemons => &[(TIME_SERVER, "bin/time_server"), meddler],
            Extras::Audit => &[meddler],
            Extras::Journal => &[(STAMPER, "bin/stamper")],
            Extras::Tracers => &[(WORKLOAD, "bin/workload")],
            _ => &[],
        };
        for (source, program) in own_programs
            .iter()
            .chain(&[(LIVE_READER, "bin/live_reader")])
        {
            dist::c_compiler(architecture)?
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

fn download_kernel(kernel: Kernel, folder: &Path) -> Result<()> {
    let suite = kernel.package.split_once('/').map(|(_, suite)| suite);
    let archive = Archive::with_suite(Some(kernel.architecture.debian), suite)?;
    let image = archive.kernel_behind(kernel.package)?;
    let modules = archive.modules_behind(kernel.package)?;
    let patterns = kernel
        .modules
        .iter()
        .map(|module| format!("*/{module}.ko*"));
    let patterns: Vec<String> = patterns.collect();
    let mut members: Vec<&str> = patterns.iter().map(String::as_str).collect();
    if image == modules {
        members.push("*/vmlinuz*");
    } else {
        archive.extract(&image, &["*/vmlinuz*"], folder)?;
    }
    archive.extract(&modules, &members, folder)?;
    subfolder(folder, "lib")?;
    command("sh -ec")
        .arg("find . -name '*.ko.xz' -exec xz -d {} +; mv ./*.ko root/lib")
        .current_dir(folder)
        .run()
}

/// Unpacks the C library with its loader, and the libraries of some further `packages`.
fn unpack_libraries(archive: &Archive, packages: &str, folder: &Path) -> Result<()> {
    const LIBRARIES: &str = "*-gnu/lib*.so*";
    const X86_LOADER: &str = "ld-linux-x86-64.so.2";
    let lib = subfolder(folder, "lib")?;
    archive.extract("libc6", &[LIBRARIES, "*-gnu/ld-linux-*"], &lib)?;
    if lib.join(X86_LOADER).exists() {
        let place = subfolder(folder, "lib64")?.join(X86_LOADER);
        fs::copy(lib.join(X86_LOADER), place)?;
    }
    (packages.split_whitespace())
        .try_for_each(|package| archive.extract(package, &[LIBRARIES], &lib))
}

/// The daemons are only unpacked: an installed one would steer this machine's clock.
fn download_programs(architecture: Architecture, extras: Extras, folder: &Path) -> Result<()> {
    let archive = Archive::open(Some(architecture.debian))?;
    let (bin, lib) = (subfolder(folder, "bin")?, subfolder(folder, "lib")?);
    archive.extract("busybox-static", &["*/bin/busybox"], &bin)?;
    match extras {
        Extras::None => Ok(()),
        Extras::Tools => {
            archive.extract("linuxptp", &["*/sbin/phc_ctl"], &bin)?;
            archive.extract("util-linux", &["*/bin/chrt"], &bin)?;
            unpack_libraries(&archive, "", folder)
        }
        Extras::Audit => {
            archive.extract("auditd", &["*/sbin/auditd", "*/sbin/auditctl"], &bin)?;
            unpack_libraries(&archive, AUDIT_LIBRARIES, folder)
        }
        Extras::Systemd => copy_of_systemd("/lib/systemd/systemd /bin/systemctl", folder),
        Extras::Journal => copy_of_systemd(
            "/lib/systemd/systemd-journald /usr/bin/journalctl /usr/bin/dmesg",
            folder,
        ),
        Extras::Daemons => {
            archive.extract("linuxptp", &["*/sbin/phc_ctl"], &bin)?;
            archive.extract("chrony", &["*/sbin/chronyd"], &bin)?;
            archive.extract("systemd-timesyncd", &["*/systemd/systemd-timesyncd"], &bin)?;
            archive.extract("libsystemd-shared", &["*/libsystemd-shared-*.so"], &lib)?;
            unpack_libraries(&archive, DAEMON_LIBRARIES, folder)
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

/// Copies `programs` from a host that has systemd, with their libraries.
fn copy_of_systemd(programs: &str, folder: &Path) -> Result<()> {
    debian::install(&["systemd"])?;
    command(&format!("cp --parents {programs} root"))
        .current_dir(folder)
        .run()?;
    copy_libraries(programs, folder)
}

/// Copies the host's libraries that `programs` need, to the same places in the guest.
fn copy_libraries(programs: &str, folder: &Path) -> Result<()> {
    let copy = format!("cp -L --parents $(ldd {programs} | grep -o '\\s/[^ ]*' | sort -u) root");
    command("sh -ec").arg(copy).current_dir(folder).run()
}
