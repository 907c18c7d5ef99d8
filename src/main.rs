//! The `pattn` command.

mod cli;

use std::io;
use std::panic;
use std::process::ExitCode;

use anyhow::anyhow;
use clap::Parser;

fn main() -> ExitCode {
    let command = cli::Command::parse();
    // tch panics when libtorch fails, as when memory runs out. That is reported like any other error.
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| command.run())).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(anyhow!("internal failure: {}", text.unwrap_or("no reason given")))
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    // libtorch appends its C++ stack to its messages.
    cli::note(format!("error: {error:#}").split("Exception raised from").next().unwrap_or_default().trim_end());
    ExitCode::from(if error.is::<cli::Interrupted>() { 130 } else { 1 })
}
