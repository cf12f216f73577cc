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
};

/// Older versions have no network card with a working PTP clock.
const OLDEST_QEMU: u32 = 10;

struct Guest {
    name: &'static str,
    architecture: Architecture,
    kernel: &'static str,
    extras: Extras,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Extras {
    None,
    /// The igb driver, linuxptp's `phc_ctl`, and `chrt`.
    Tools,
    /// The host's systemd.
    Systemd,
}

const GUESTS: [Guest; 3] = [
    Guest {
        name: "x86-6.1",
        architecture: X86_64,
        kernel: "linux-image-amd64",
        extras: Extras::Tools,
    },
    Guest {
        name: "x86-6.12",
        architecture: X86_64,
        kernel: "linux-image-6.12-amd64",
        extras: Extras::Systemd,
    },
    Guest {
        name: "arm64-6.1",
        architecture: AARCH64,
        kernel: "linux-image-arm64",
        extras: Extras::None,
    },
];

/// Returns a folder that holds `NAME/vmlinuz` and `NAME/root.cpio` for each guest.
pub fn prepare() -> Result<PathBuf> {
    debian::install(&["cpio"])?;
    if !["qemu-system-x86_64", "qemu-system-aarch64"]
        .into_iter()
        .all(is_recent_qemu)
    {
        Archive::open(None)?.install_backports(&["qemu-system-x86", "qemu-system-arm"])?;
    }
    let images = target_dir().join("guests");
    for guest in &GUESTS {
        let parts = cached(&format!("guest-{}", guest.name), |folder| {
            download(guest, folder)
        })?;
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
    let archive = Archive::open(Some(guest.architecture.debian))?;
    let subfolder = |name: &str| -> Result<PathBuf> {
        let path = folder.join("root").join(name);
        fs::create_dir_all(&path)?;
        Ok(path)
    };
    let bin = subfolder("bin")?;
    archive.extract("busybox-static", &["*/bin/busybox"], &bin)?;
    let kernel = archive.kernel_behind(guest.kernel)?;
    if guest.extras == Extras::Systemd {
        debian::install(&["systemd"])?;
        let copy = "program=/lib/systemd/systemd; cp -L --parents $program $(ldd $program | grep \
                    -o '/[^ ]*') root";
        command("sh -ec").arg(copy).current_dir(folder).run()?;
    }
    if guest.extras != Extras::Tools {
        return archive.extract(&kernel, &["*/vmlinuz-*"], folder);
    }
    let modules = ["dca.ko", "i2c-algo-bit.ko", "igb.ko"];
    archive.extract(
        &kernel,
        &["*/vmlinuz-*", "*/dca.ko", "*/i2c-algo-bit.ko", "*/igb.ko"],
        folder,
    )?;
    let lib = subfolder("lib")?;
    for module in modules {
        fs::rename(folder.join(module), lib.join(module))?;
    }
    archive.extract("linuxptp", &["*/sbin/phc_ctl"], &bin)?;
    archive.extract("util-linux", &["*/bin/chrt"], &bin)?;
    let loader = "ld-linux-x86-64.so.2";
    archive.extract(
        "libc6",
        &["*/libc.so.6", "*/libm.so.6", &format!("*-gnu/{loader}")],
        &lib,
    )?;
    fs::copy(lib.join(loader), subfolder("lib64")?.join(loader))?;
    Ok(())
}
