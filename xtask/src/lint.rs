//! The lint tier: every language's formatter and linter, and the project's own rules.

use std::process::Command;

use anyhow::Result;

use crate::{
    debian, dist, guests, layers, probe,
    shell::{Run, cargo, command, root},
    skips::Skips,
    toolchain, tools,
};

type Step = (&'static str, fn() -> Result<()>);

const STEPS: [Step; 10] = [
    ("rustfmt and clippy", rust),
    ("the direction of imports", layers::check),
    ("clippy for arm64", arm64),
    ("rustdoc", rustdoc),
    ("clippy for the probe", probe::clippy),
    ("the probe's rebuild", probe::verify),
    ("ruff, mypy and shellcheck", scripts),
    ("ESLint", javascript),
    ("cppcheck", c),
    ("actionlint", workflows),
];

pub fn run(skips: &mut Skips) -> Result<()> {
    for (name, step) in STEPS {
        skips.allow(name, step())?;
    }
    Ok(())
}

fn rust() -> Result<()> {
    toolchain::linters()?;
    cargo("fmt --all --check").run()?;
    cargo("clippy --locked --workspace --all-targets --all-features -- -Dwarnings").run()?;
    for features in ["", "--features capture", "--features traces"] {
        cargo(&format!(
            "clippy --locked --package clockcorr --no-default-features {features} -- -Dwarnings"
        ))
        .run()?;
    }
    Ok(())
}

fn arm64() -> Result<()> {
    toolchain::linters()?;
    dist::cross_cargo("clippy", dist::AARCH64)?
        .args(["--", "-Dwarnings"])
        .run()
}

fn rustdoc() -> Result<()> {
    cargo("doc --locked --no-deps --package clockcorr")
        .env("RUSTDOCFLAGS", "-Dwarnings")
        .run()
}

fn scripts() -> Result<()> {
    let python = tools::python()?;
    let tool = |name: &str, arguments: &str| {
        Command::new(python.join(name))
            .args(arguments.split(' '))
            .current_dir(root())
            .run()
    };
    tool("ruff", "check --no-cache tests")?;
    tool("ruff", "format --no-cache --check tests")?;
    tool(
        "mypy",
        "--config-file tests/readers/pyproject.toml --cache-dir=/dev/null tests/readers",
    )?;
    tool(
        "shellcheck",
        ".ci/run tests/src/guest/init.sh tests/src/guest/trace_workload.sh packaging/postinst \
         packaging/prerm",
    )
}

fn javascript() -> Result<()> {
    tools::eslint()?
        .arg("--max-warnings=0")
        .current_dir(root().join("tests/readers"))
        .run()
}

fn c() -> Result<()> {
    debian::provide(&[("cppcheck", "cppcheck")])?;
    command(
        "cppcheck --quiet --error-exitcode=1 --enable=warning,style,portability \
         -Iclockcorr/include -D__linux__ -D__LP64__ -D__x86_64__ tests/readers tests/src/bin \
         clockcorr/examples clockcorr/src/render/c_header.h",
    )
    .args([guests::TIME_SERVER, guests::MEDDLER, guests::STAMPER])
    .run()
}

fn workflows() -> Result<()> {
    Command::new(tools::actionlint()?)
        .arg(".github/workflows/test.yml")
        .current_dir(root())
        .run()
}
