//! Reads the kernel's own conversions from the counter to time, out of the vDSO's data pages
//! (`[vvar]`) that it maps into every process.
//!
//! Their layout is no ABI, and has changed every few releases. So every known layout is tried, and
//! one is believed only while it reproduces `clock_gettime` to the nanosecond.

use std::ops::Range;

use crate::{
    base::Ticks,
    capture::{
        SystemClocks,
        sys::{counter, vvar::Copier},
    },
    recording::observation::{Pvclock, Vdso, VdsoClock},
};

/// Enough of a page for both clocks in every layout.
const DATA_BYTES: usize = 640;
/// Where the first clock starts: x86 long kept the data 128 bytes into its page.
const FIRST_CLOCK_OFFSETS: [usize; 2] = [0, 128];
/// The sizes that one clock's structure has had, as members came and went.
const CLOCK_STRIDES: [usize; 4] = [224, 232, 240, 248];
/// The kernel rewrites the page at each tick, which can spoil one attempt but hardly two.
const ATTEMPTS: usize = 2;

// `struct vdso_clock` (include/vdso/datapage.h). In some kernels `max_cycles` comes before the
// mask.
const SEQUENCE_AT: usize = 0;
const MODE_AT: usize = 4;
const CYCLE_LAST_AT: usize = 8;
const MASK_AT: usize = 16;
const MAX_CYCLES_BYTES: usize = 8;
const MULT_AFTER_MASK: usize = 8;
const SHIFT_AFTER_MASK: usize = 12;
const BASE_TIMES_AFTER_MASK: usize = 16;
/// There is one for each clock id: seconds, then shifted nanoseconds.
const BASE_TIME_BYTES: usize = 16;

// `struct pvclock_vcpu_time_info` (arch/x86/include/asm/pvclock-abi.h)
const PVCLOCK_BYTES: usize = 32;
const PVCLOCK_VERSION_AT: usize = 0;
const PVCLOCK_MUL_AT: usize = 24;
const PVCLOCK_SHIFT_AT: usize = 28;
const PVCLOCK_FLAGS_AT: usize = 29;
const PVCLOCK_TSC_STABLE: u8 = 1;

/// `VDSO_CLOCKMODE_TSC` on x86. On arm64, `VDSO_CLOCKMODE_ARCHTIMER` and its `_NOCOMPAT`, which
/// only keeps 32-bit programs out, as on Neoverse N1 (erratum 1418040).
const COUNTER_MODES: &[u32] = if cfg!(target_arch = "aarch64") {
    &[1, 2]
} else {
    &[1]
};

#[derive(Clone, Copy, Debug)]
struct VdsoLayout {
    address: usize,
    /// Where the MONOTONIC clock starts in the page, and how far on the RAW one.
    first: usize,
    stride: usize,
    has_max_cycles: bool,
}

pub struct KernelPages {
    copier: Copier,
    /// The layouts to try. The one that last worked comes first.
    layouts: Vec<VdsoLayout>,
    pvclock_address: Option<usize>,
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// Decodes the conversion for `clock`. `None` if the kernel is rewriting it, or if the clocksource
/// is not the CPU's counter.
fn decode(bytes: &[u8], has_max_cycles: bool, clock: libc::clockid_t) -> Option<VdsoClock> {
    let u64_at = |at| field(bytes, at).map(u64::from_ne_bytes);
    let u32_at = |at| field(bytes, at).map(u32::from_ne_bytes);
    if !u32_at(SEQUENCE_AT)?.is_multiple_of(2) || !COUNTER_MODES.contains(&u32_at(MODE_AT)?) {
        return None;
    }
    let mask_at = if has_max_cycles {
        MASK_AT + MAX_CYCLES_BYTES
    } else {
        MASK_AT
    };
    let base_at =
        mask_at + BASE_TIMES_AFTER_MASK + BASE_TIME_BYTES * usize::try_from(clock).ok()?;
    Some(VdsoClock {
        cycle_last: Ticks(u64_at(CYCLE_LAST_AT)?),
        mask: Ticks(u64_at(mask_at)?),
        mult: u32_at(mask_at + MULT_AFTER_MASK)?,
        shift: u32_at(mask_at + SHIFT_AFTER_MASK)?,
        seconds: u64_at(base_at)?.cast_signed(),
        shifted_ns: u64_at(base_at + size_of::<u64>())?,
    })
}

/// Every known layout of the page at `address`.
fn layouts_at(address: usize) -> Vec<VdsoLayout> {
    let mut layouts = Vec::new();
    for first in FIRST_CLOCK_OFFSETS {
        for has_max_cycles in [true, false] {
            for stride in CLOCK_STRIDES {
                layouts.push(VdsoLayout {
                    address,
                    first,
                    stride,
                    has_max_cycles,
                });
            }
        }
    }
    layouts
}

/// The addresses of a named mapping in `/proc/self/maps`.
fn mapping(maps: &str, name: &str) -> Option<Range<usize>> {
    let line = maps.lines().find(|line| line.ends_with(name))?;
    let (addresses, _) = line.split_once(' ')?;
    let (start, end) = addresses.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

impl KernelPages {
    pub fn find() -> Option<Self> {
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let vvar = mapping(&maps, "[vvar]")?;
        let page = rustix::param::page_size();
        let copier = Copier::new().ok()?;
        // In a time namespace the first page holds offsets, and the real data has moved to a later
        // one.
        let readable = vvar
            .clone()
            .step_by(page)
            .filter(|&address| copier.copy::<1>(address).is_ok());
        let layouts = readable.flat_map(layouts_at).collect();
        let pvclock_address =
            mapping(&maps, "[vvar_vclock]").map_or(vvar.start + page, |vclock| vclock.start);
        let is_paravirtual = matches!(counter::hypervisor().as_deref(), Some("KVM" | "Xen"));
        Some(Self {
            copier,
            layouts,
            pvclock_address: is_paravirtual.then_some(pvclock_address),
        })
    }

    /// The conversions for MONOTONIC and `MONOTONIC_RAW`, if any layout gives the right times.
    pub fn vdso(&mut self, clocks: SystemClocks) -> Option<Vdso> {
        let mut index = 0;
        for layouts in self.layouts.chunk_by(|a, b| a.address == b.address) {
            if let Some((found, vdso)) = (0..ATTEMPTS).find_map(|_| self.reproduce(layouts, clocks))
            {
                self.layouts.swap(0, index + found);
                return Some(vdso);
            }
            index += layouts.len();
        }
        None
    }

    /// The first of one page's `layouts` that gives what `clock_gettime` gives.
    fn reproduce(&self, layouts: &[VdsoLayout], clocks: SystemClocks) -> Option<(usize, Vdso)> {
        let page: [u8; DATA_BYTES] = self.copier.copy(layouts[0].address).ok()?;
        let first = counter::read();
        let (monotonic, raw) = (clocks.now(), clocks.read(libc::CLOCK_MONOTONIC_RAW));
        let last = counter::read();
        // An unchanged page had an unchanged sequence count, so the copy is whole.
        if self.copier.copy(layouts[0].address).ok()? != page {
            return None;
        }
        layouts.iter().enumerate().find_map(|(index, layout)| {
            let clock = |start: usize, id, time| {
                let clock = decode(&page[start..], layout.has_max_cycles, id)?;
                (clock.mult != 0 && (clock.time(first)?..=clock.time(last)?).contains(&time))
                    .then_some(clock)
            };
            let monotonic = clock(layout.first, libc::CLOCK_MONOTONIC, monotonic)?;
            let raw = clock(layout.first + layout.stride, libc::CLOCK_MONOTONIC_RAW, raw)?;
            Some((
                index,
                Vdso {
                    counter: first,
                    monotonic,
                    raw,
                },
            ))
        })
    }

    /// The hypervisor's conversion, from the first CPU's `struct pvclock_vcpu_time_info`. `None`
    /// unless its stable bit says that it holds for all CPUs.
    pub fn pvclock(&self) -> Option<Pvclock> {
        let copy = || {
            self.copier
                .copy::<PVCLOCK_BYTES>(self.pvclock_address?)
                .ok()
        };
        let bytes = copy()?;
        let is_whole = bytes[PVCLOCK_VERSION_AT].is_multiple_of(2) && copy()? == bytes;
        let is_stable = bytes[PVCLOCK_FLAGS_AT] & PVCLOCK_TSC_STABLE != 0;
        let pvclock = Pvclock {
            mul: u32::from_ne_bytes(field(&bytes, PVCLOCK_MUL_AT)?),
            shift: bytes[PVCLOCK_SHIFT_AT].cast_signed(),
        };
        (is_whole && is_stable && pvclock.mul != 0).then_some(pvclock)
    }
}
