//! Debian packages: installed when the host needs them, unpacked when a guest does. Extra suites
//! and architectures go through private package lists, so the system's apt sources stay as they
//! are.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{
    shell::{Run, cache_dir, command, elevated, find_program},
    skips::{or_unavailable, unavailable},
};

/// Installs those of `packages` that are missing.
pub fn install(packages: &[&str]) -> Result<()> {
    let installed = |package: &&str| {
        let query = command("dpkg-query --show --showformat=${Status}")
            .arg(package)
            .output();
        query.is_ok_and(|output| output.stdout.ends_with(b"ok installed"))
    };
    let missing: Vec<&str> = packages
        .iter()
        .copied()
        .filter(|package| !installed(package))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    if !is_debian() {
        return unavailable(format!(
            "this is not Debian, and it takes Debian's {}",
            missing.join(", ")
        ));
    }
    Archive::open(None)?.install(&missing, None)
}

/// Installs the package of each `(program, package)` whose program is not found.
pub fn provide(programs: &[(&str, &str)]) -> Result<()> {
    let is_missing = |(program, _): &(&str, &str)| find_program(program).is_none();
    let (missing, packages): (Vec<&str>, Vec<&str>) =
        programs.iter().copied().filter(is_missing).unzip();
    if !missing.is_empty() && !is_debian() {
        return unavailable(format!("these are not installed: {}", missing.join(", ")));
    }
    install(&packages)
}

/// Whether this is Debian itself. Its derivatives have apt too, but other packages and suites.
pub fn is_debian() -> bool {
    let system = fs::read_to_string("/etc/os-release").unwrap_or_default();
    system.lines().any(|line| line == "ID=debian") && find_program("apt-get").is_some()
}

/// Up-to-date package lists of the system's Debian release and its backports.
pub struct Archive {
    options: Vec<String>,
    backports: String,
}

impl Archive {
    pub fn open(architecture: Option<&str>) -> Result<Self> {
        Self::with_suite(architecture, None)
    }

    /// The same, with one more suite, such as another release.
    pub fn with_suite(architecture: Option<&str>, suite: Option<&str>) -> Result<Self> {
        if !is_debian() {
            return unavailable("this is not Debian, whose packages it takes");
        }
        let name = format!("apt-{}", architecture.unwrap_or("host"));
        let state = cache_dir().join(name).join(suite.unwrap_or_default());
        fs::create_dir_all(state.join("lists/partial"))?;
        let (mirror, release) = or_unavailable(configured_mirror())?;
        let backports = format!("{release}-backports");
        let mut list = fs::read_to_string("/etc/apt/sources.list").unwrap_or_default();
        for suite in [backports.as_str()].into_iter().chain(suite) {
            list.extend(["\ndeb ", &mirror, " ", suite, " main\n"]);
        }
        let sources = state.join("sources.list");
        fs::write(&sources, list)?;

        let mut options = vec![
            format!("Dir::Etc::SourceList={}", sources.display()),
            format!("Dir::State::Lists={}", state.join("lists").display()),
            "Dir::Cache::pkgcache=".to_owned(),
            "Dir::Cache::srcpkgcache=".to_owned(),
            // The cache folder is in a home that apt's own user cannot enter.
            "APT::Sandbox::User=root".to_owned(),
        ];
        if let Some(architecture) = architecture {
            options.push(format!("APT::Architecture={architecture}"));
            options.push(format!("APT::Architectures={architecture}"));
            options.push("Dir::State::status=/dev/null".to_owned());
        }
        let archive = Self { options, backports };
        // One unreachable third-party source must not stop the rest; a missing package fails later.
        archive
            .configure(&mut command("apt-get -qq update"))
            .status()?;
        Ok(archive)
    }

    fn configure<'a>(&self, apt: &'a mut Command) -> &'a mut Command {
        apt.args(self.options.iter().flat_map(|option| ["-o", option]))
    }

    pub fn install_backports(&self, packages: &[&str]) -> Result<()> {
        self.install(packages, Some(&self.backports))
    }

    fn install(&self, packages: &[&str], suite: Option<&str>) -> Result<()> {
        eprintln!(
            "xtask: installing with apt-get, as root: {}",
            packages.join(" ")
        );
        let mut apt = elevated("env");
        apt.args([
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
            "-qq",
            "--no-install-recommends",
            "install",
        ]);
        self.configure(&mut apt)
            .args(suite.iter().flat_map(|suite| ["-t", suite]))
            .args(packages);
        let installed = apt.status().is_ok_and(|status| status.success());
        if !installed {
            return unavailable(format!("apt-get could not install {}", packages.join(", ")));
        }
        Ok(())
    }

    /// The versioned package that holds the image of a kernel metapackage. Newer kernels have it
    /// one step further on, in `linux-binary-VERSION`.
    pub fn kernel_behind(&self, metapackage: &str) -> Result<String> {
        let image = self
            .dependency(metapackage, "linux-image-")?
            .with_context(|| format!("{metapackage} names no kernel image"))?;
        Ok(self.dependency(&image, "linux-binary-")?.unwrap_or(image))
    }

    /// The versioned package that holds its modules. Only newer kernels have one apart.
    pub fn modules_behind(&self, metapackage: &str) -> Result<String> {
        let kernel = self.kernel_behind(metapackage)?;
        Ok(kernel.replace("linux-binary-", "linux-modules-"))
    }

    fn dependency(&self, package: &str, prefix: &str) -> Result<Option<String>> {
        let depends = self
            .configure(&mut command("apt-cache depends"))
            .arg(package)
            .read()?;
        let mut names = depends
            .lines()
            .filter_map(|line| Some(line.split_once("Depends: ")?.1));
        Ok(names
            .find(|name| name.starts_with(prefix))
            .map(str::to_owned))
    }

    /// Extracts the members of `package` that match `patterns` into `folder`, without their
    /// folders.
    pub fn extract(&self, package: &str, patterns: &[&str], folder: &Path) -> Result<()> {
        self.configure(&mut command("apt-get -qq download"))
            .arg(package)
            .current_dir(folder)
            .run()?;
        let deb = file_with_prefix(folder, &format!("{package}_"))?;
        Command::new("bash")
            .args(["-o", "pipefail", "-c"])
            .arg(r#"dpkg-deb --fsys-tarfile "$0" | tar -x --wildcards --transform 's|.*/||' "$@""#)
            .arg(&deb)
            .args(patterns)
            .current_dir(folder)
            .run()?;
        Ok(fs::remove_file(deb)?)
    }
}

pub fn file_with_prefix(folder: &Path, prefix: &str) -> Result<PathBuf> {
    let mut entries = fs::read_dir(folder)?.flatten();
    let entry = entries.find(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    Ok(entry
        .with_context(|| format!("no {prefix}* in {}", folder.display()))?
        .path())
}

/// The address of the mirror that serves this system's release, and the release's name.
fn configured_mirror() -> Result<(String, String)> {
    let os = fs::read_to_string("/etc/os-release")?;
    let release = os
        .lines()
        .find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    let release = release
        .context("/etc/os-release names no release")?
        .trim_matches('"');
    let targets = command("apt-get indextargets --no-release-info --format")
        .arg("$(RELEASE) $(REPO_URI)")
        .read()?;
    let mirror = targets
        .lines()
        .find_map(|line| line.strip_prefix(release)?.strip_prefix(' '));
    Ok((
        mirror
            .with_context(|| format!("apt has no source for {release}"))?
            .to_owned(),
        release.to_owned(),
    ))
}
