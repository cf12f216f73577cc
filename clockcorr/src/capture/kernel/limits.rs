//! The resource limits that sampling runs into.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::base::Error;

/// Makes sure that sampling will not run out of descriptors half-way through the CPUs.
pub fn reserve_descriptors(cpus: usize) -> Result<(), Error> {
    const PER_CPU: u64 = 4;
    const OTHERS: u64 = 48;
    let (needed, limit) = (cpus as u64 * PER_CPU + OTHERS, getrlimit(Resource::Nofile));
    let raised = Rlimit { current: Some(needed), maximum: limit.maximum.map(|maximum| maximum.max(needed)) };
    match limit.current.filter(|&current| current < needed) {
        Some(current) => setrlimit(Resource::Nofile, raised).map_err(|_| {
            Error::Capture(format!("sampling {cpus} CPUs takes {needed} open files, and the limit is {current}: raise `ulimit -n`, or choose CPUs with -C"))
        }),
        None => Ok(()),
    }
}

/// Before Linux 5.11, BPF maps count as locked memory. Where the limit cannot be raised, loading the probe says so.
pub fn unlock_memory() {
    let _ = setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None });
}
