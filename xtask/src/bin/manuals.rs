//! Writes clockcorr's manual pages and shell completions under a package's `/usr/share`.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap_complete::Shell;

fn main() -> Result<()> {
    let share = PathBuf::from(
        std::env::args_os()
            .nth(1)
            .context("usage: manuals FOLDER")?,
    );
    let folder = |name: &str| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(clockcorr::cli::definition(), folder("man/man1")?)?;
    for (shell, name, file) in [
        (Shell::Bash, "bash-completion/completions", "clockcorr"),
        (Shell::Fish, "fish/vendor_completions.d", "clockcorr.fish"),
        (Shell::Zsh, "zsh/vendor-completions", "_clockcorr"),
    ] {
        let mut file = fs::File::create(folder(name)?.join(file))?;
        clap_complete::generate(
            shell,
            &mut clockcorr::cli::definition(),
            "clockcorr",
            &mut file,
        );
    }
    Ok(())
}
