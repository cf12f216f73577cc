//! The `clockcorr` command.

fn main() -> std::process::ExitCode {
    clockcorr::cli::main()
}
