//! The recordings of `-r [MACHINE=]INPUT`, by machine.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::base::{Clock, escape::quoted};

/// Each gets a range of process ids of its own in the file for Perfetto.
const MAX_MACHINES: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct Recorded {
    /// Empty if it is the only one, and was given none.
    pub name: String,
    /// With none, this machine is sampled.
    pub recordings: Vec<PathBuf>,
}

/// Never empty.
pub struct Machines(pub Vec<Recorded>);

/// `[MACHINE:]CLOCK`
#[derive(Clone, Debug, Default)]
pub struct Destination {
    pub machine: Option<String>,
    /// `None` for MONOTONIC, or a table's clock.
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

impl Machines {
    pub fn one(recordings: Vec<PathBuf>) -> Self {
        Self(vec![Recorded {
            name: String::new(),
            recordings,
        }])
    }

    /// A file's own name may have a `=` in it.
    pub fn parse(arguments: &[PathBuf]) -> Result<Self> {
        let (mut machines, mut unnamed) = (Vec::<Recorded>::new(), Vec::new());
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
                Some(known) => known.recordings.push(path.into()),
                None => machines.push(Recorded {
                    name: name.to_owned(),
                    recordings: vec![path.into()],
                }),
            }
        }
        ensure!(
            machines.len() <= MAX_MACHINES,
            "at most {MAX_MACHINES} machines can be merged at once"
        );
        if machines.is_empty() {
            return Ok(Self::one(unnamed));
        }
        let mut machines = Self(machines);
        for path in unnamed {
            machines.add_unnamed(path)?;
        }
        Ok(machines)
    }

    pub fn add_unnamed(&mut self, recording: PathBuf) -> Result<()> {
        let [only] = &mut self.0[..] else {
            let path = recording.display();
            bail!("there are several machines, so say whose {path} is: -r MACHINE={path}");
        };
        only.recordings.push(recording);
        Ok(())
    }

    pub fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    pub fn index_of(&self, name: &str) -> Result<usize> {
        let index = self.0.iter().position(|known| known.name == name);
        index.with_context(|| {
            format!(
                "no recording is named {}: give -r {name}=INPUT",
                quoted(name)
            )
        })
    }
}
