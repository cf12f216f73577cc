//! What `convert --onto` and `merge` share: recordings of several machines.

use anyhow::{Result, ensure};

use super::input::{Input, TableArguments};
use crate::{
    base::Clock,
    evidence::{Evidence, network::Assurances},
    recording::input::Kind,
};

#[derive(Default, clap::Args)]
pub struct SameClockArgument {
    /// Take these PTP clocks or servers for one clock, whichever machine has them: ptp0, or ptp0,ptp1
    #[arg(long, value_name = "CLOCKS", value_delimiter = ',', value_parser = shareable)]
    #[arg(action = clap::ArgAction::Set)]
    pub same_clock: Vec<Clock>,
}

fn shareable(text: &str) -> Result<Clock> {
    let clock = Clock::named(text)?;
    ensure!(
        clock.can_be_shared(),
        "each machine has a {clock} of its own; only PTP clocks and servers can be shared"
    );
    Ok(clock)
}

impl SameClockArgument {
    pub fn assurances(&self, force: bool) -> Assurances<'_> {
        Assurances {
            same_clock: &self.same_clock,
            force,
        }
    }
}

/// One of several inputs. The options of tables are for those that are one.
pub fn evidence(input: Input, table: &TableArguments) -> Result<Evidence> {
    let options = if input.kind == Kind::Table {
        table.options()
    } else {
        table.options().for_a_recording()
    };
    Ok(input.model(&options)?.evidence)
}
