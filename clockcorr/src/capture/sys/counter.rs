//! The raw counter, and what the processor says about it.

use std::arch::asm;

use crate::{base::Ticks, recording::observation::Declared};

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

/// Nothing at EL0 tells.
#[cfg(target_arch = "aarch64")]
pub fn hypervisor() -> Option<String> {
    None
}

#[cfg(target_arch = "x86_64")]
pub fn declared() -> Option<Declared> {
    use std::arch::x86_64::__cpuid;
    const TIMING_LEAF: u32 = 0x4000_0010;
    const CRYSTAL_LEAF: u32 = 0x15;
    let has_timing_leaf =
        hypervisor().is_some() && (TIMING_LEAF..0x4000_0100).contains(&__cpuid(0x4000_0000).eax);
    let from_hypervisor =
        has_timing_leaf.then(|| (f64::from(__cpuid(TIMING_LEAF).eax) * 1e3, "the hypervisor"));
    let crystal = (__cpuid(0).eax >= CRYSTAL_LEAF).then(|| __cpuid(CRYSTAL_LEAF));
    let from_crystal = crystal.map(|leaf| {
        (
            f64::from(leaf.ecx) * f64::from(leaf.ebx) / f64::from(leaf.eax),
            "CPUID",
        )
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
