//! The raw counter, and what the processor says about it.

use std::arch::asm;

use crate::{
    base::Ticks,
    recording::observation::{Cpuid, Declared},
};

/// The counter, read after all earlier instructions and before all later ones.
#[inline]
#[must_use]
pub fn read() -> Ticks {
    #[cfg(target_arch = "x86_64")]
    {
        let (low, high): (u32, u32);
        // SAFETY: the instructions touch only the two output registers.
        unsafe {
            asm!(
                "lfence", "rdtsc", "lfence", out("eax") low,
                out("edx") high,
                options(nostack, preserves_flags),
            );
        };
        Ticks(u64::from(high) << 32 | u64::from(low))
    }
    #[cfg(target_arch = "aarch64")]
    {
        let ticks: u64;
        // SAFETY: Linux lets EL0 read CNTVCT_EL0, or emulates the read.
        unsafe {
            asm!(
                "isb", "mrs {}, cntvct_el0", "isb",
                out(reg) ticks,
                options(nostack, preserves_flags),
            );
        };
        Ticks(ticks)
    }
}

/// The counter, for the least that reading it costs. Only arm64 keeps a barrier, without which the
/// read could be made arbitrarily early.
#[inline]
#[must_use]
pub fn read_quickly() -> Ticks {
    #[cfg(target_arch = "x86_64")]
    {
        // SAFETY: Linux lets programs read the TSC, and the instruction touches only registers.
        Ticks(unsafe { std::arch::x86_64::_rdtsc() })
    }
    #[cfg(target_arch = "aarch64")]
    {
        let ticks: u64;
        // SAFETY: Linux lets EL0 read CNTVCT_EL0, or emulates the read.
        unsafe {
            asm!("isb", "mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags));
        };
        Ticks(ticks)
    }
}

#[cfg(target_arch = "aarch64")]
pub fn declared() -> Option<Declared> {
    let hz: u64;
    // SAFETY: CNTFRQ_EL0 is readable wherever CNTVCT_EL0 is.
    unsafe { asm!("mrs {}, cntfrq_el0", out(reg) hz, options(nomem, nostack, preserves_flags)) };
    (hz != 0).then(|| Declared {
        hz: hz as f64,
        source: "CNTFRQ_EL0".to_owned(),
    })
}

#[cfg(target_arch = "aarch64")]
pub fn cpuid() -> Option<Cpuid> {
    None
}

/// Nothing at EL0 tells.
#[cfg(target_arch = "aarch64")]
pub fn hypervisor() -> Option<String> {
    None
}

/// `None` if the CPU fills neither leaf.
#[cfg(target_arch = "x86_64")]
pub fn cpuid() -> Option<Cpuid> {
    use std::arch::x86_64::__cpuid;
    const CRYSTAL_LEAF: u32 = 0x15;
    const FREQUENCY_LEAF: u32 = 0x16;
    let leaf = |number| (__cpuid(0).eax >= number).then(|| __cpuid(number));
    let crystal = leaf(CRYSTAL_LEAF)?;
    let cpuid = Cpuid {
        crystal_hz: crystal.ecx,
        tsc_numerator: crystal.ebx,
        tsc_denominator: crystal.eax,
        base_mhz: leaf(FREQUENCY_LEAF).map_or(0, |leaf| leaf.eax & 0xffff),
    };
    (cpuid != Cpuid::default()).then_some(cpuid)
}

#[cfg(target_arch = "x86_64")]
pub fn declared() -> Option<Declared> {
    use std::arch::x86_64::__cpuid;
    const TIMING_LEAF: u32 = 0x4000_0010;
    let has_timing_leaf =
        hypervisor().is_some() && (TIMING_LEAF..0x4000_0100).contains(&__cpuid(0x4000_0000).eax);
    let from_hypervisor =
        has_timing_leaf.then(|| (f64::from(__cpuid(TIMING_LEAF).eax) * 1e3, "the hypervisor"));
    let from_crystal = cpuid().map(|cpuid| {
        let multiplied = f64::from(cpuid.crystal_hz) * f64::from(cpuid.tsc_numerator);
        (multiplied / f64::from(cpuid.tsc_denominator), "CPUID")
    });
    let (hz, source) = from_hypervisor
        .into_iter()
        .chain(from_crystal)
        .find(|(hz, _)| hz.is_normal())?;
    Some(Declared {
        hz,
        source: source.to_owned(),
    })
}

#[cfg(target_arch = "x86_64")]
pub fn hypervisor() -> Option<String> {
    use std::arch::x86_64::__cpuid;
    if __cpuid(1).ecx >> 31 == 0 {
        return None;
    }
    let leaf = __cpuid(0x4000_0000);
    let signature = [leaf.ebx, leaf.ecx, leaf.edx]
        .map(u32::to_le_bytes)
        .concat();
    let name = match String::from_utf8_lossy(&signature).trim_matches(['\0', ' ']) {
        "KVMKVMKVM" => "KVM".to_owned(),
        "TCGTCGTCGTCG" => "QEMU TCG".to_owned(),
        "Microsoft Hv" => "Hyper-V".to_owned(),
        "VMwareVMware" => "VMware".to_owned(),
        "XenVMMXenVMM" => "Xen".to_owned(),
        other => other.to_owned(),
    };
    Some(name)
}
