//! Helpers for loading an eBPF object with aya, and for reporting why that failed.

use std::{error::Error, io};

use aya::{
    Ebpf,
    maps::{Map, MapError},
    programs::{Program, ProgramError},
};

/// A [`LoadError`], or one of aya's many errors, which has the kernel's answer among its causes.
pub type Failure = Box<dyn Error + Send + Sync>;

/// A failure to load that comes neither from aya nor from the kernel.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the object has no program {0}")]
    NoProgram(&'static str),
    #[error("the object has no map {0}")]
    NoMap(&'static str),
    #[error("no CPU is selected")]
    NoCpu,
    #[error("its reads of the counter fail")]
    ReadsFail,
}

pub fn program<'a, P>(ebpf: &'a mut Ebpf, name: &'static str) -> Result<&'a mut P, Failure>
where
    &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
{
    Ok(ebpf
        .program_mut(name)
        .ok_or(LoadError::NoProgram(name))?
        .try_into()?)
}

pub fn take_map<M: TryFrom<Map, Error = MapError>>(
    ebpf: &mut Ebpf,
    name: &'static str,
) -> Result<M, Failure> {
    Ok(ebpf
        .take_map(name)
        .ok_or(LoadError::NoMap(name))?
        .try_into()?)
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// An error with all its causes.
pub fn chain(error: &(dyn Error + 'static)) -> String {
    causes(error)
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

/// The kernel's answer if there is one, and otherwise the error without its causes.
pub fn brief(error: &(dyn Error + 'static)) -> String {
    system_error(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// The kernel's own answer, among an error's causes.
pub fn system_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a io::Error> {
    causes(error).find_map(|cause| cause.downcast_ref())
}
