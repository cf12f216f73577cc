//! The values of `-r [MACHINE=]INPUT` and `--to [MACHINE:]CLOCK`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::{
    api::traces::MachineInput,
    base::{Clock, escape::quoted},
};

#[derive(Clone, Debug, Default)]
pub struct Destination {
    pub machine: Option<String>,
    pub clock: Option<Clock>,
}

impl Destination {
    pub fn parse(text: &str) -> Result<Self> {
        let (machine, clock) = text.split_once(':').unzip();
        let clock = clock.unwrap_or(text);
        let is_default = machine.is_some() && clock.is_empty();
        Ok(Self {
            machine: machine.map(str::to_owned),
            clock: (!is_default).then(|| Clock::named(clock)).transpose()?,
        })
    }
}

/// Groups the recordings by machine. One that names no machine belongs to the only one. A file's own name
/// may have a `=` in it.
pub fn group(arguments: &[PathBuf]) -> Result<Vec<MachineInput>> {
    let (mut machines, mut unnamed) = (Vec::<MachineInput>::new(), Vec::new());
    for argument in arguments {
        let named = argument.to_str().and_then(|text| text.split_once('='));
        let Some((name, path)) = named.filter(|_| !argument.exists()) else {
            unnamed.push(argument.clone());
            continue;
        };
        ensure!(
            !name.is_empty() && !name.contains([':', ',']),
            "{} is no name for a machine: it cannot be empty, or have : or , in it",
            quoted(name)
        );
        match machines.iter_mut().find(|known| known.name == name) {
            Some(known) => known.paths.push(path.into()),
            None => machines.push(MachineInput {
                name: name.to_owned(),
                paths: vec![path.into()],
            }),
        }
    }
    match (&mut machines[..], unnamed.first()) {
        ([], _) => machines.push(MachineInput {
            name: String::new(),
            paths: unnamed,
        }),
        ([only], _) => only.paths.extend(unnamed),
        (_, Some(path)) => {
            let path = path.display();
            bail!("there are several machines, so say whose {path} is: -r MACHINE={path}");
        }
        (_, None) => {}
    }
    Ok(machines)
}
