//! Raises the resource limits that sampling would run into.

use crate::base::error::CaptureError;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Makes sure that sampling will not run out of descriptors half-way through the CPUs.
pub fn reserve_descriptors(cpus: usize) -> Result<(), CaptureError> {
    const PER_CPU: u64 = 7;
    const OTHERS: u64 = 48;
    let needed = cpus as u64 * PER_CPU + OTHERS;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let Some(limit) = current.filter(|&limit| limit < needed) else {
        return Ok(());
    };
    let raised = Rlimit {
        current: Some(needed),
        maximum: maximum.map(|maximum| maximum.max(needed)),
    };
    setrlimit(Resource::Nofile, raised).map_err(|_| CaptureError::TooFewDescriptors {
        cpus,
        needed,
        limit,
    })
}

/// Lifts the limit on locked memory, which BPF maps count against before Linux 5.11. If that fails,
/// the error comes from loading the probe.
pub fn unlock_memory() {
    let _ = setrlimit(
        Resource::Memlock,
        Rlimit {
            current: None,
            maximum: None,
        },
    );
}
