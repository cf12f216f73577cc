//! The `clockcorr` command.

#[global_allocator]
static ALLOCATOR: clockcorr::cli::Allocator = clockcorr::cli::Allocator;

fn main() -> std::process::ExitCode {
    clockcorr::cli::main()
}
