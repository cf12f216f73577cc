//! The conversions in the pages that the kernel maps into every process.
//!
//! Their layout is no ABI, and has changed every few releases. So every known layout is tried, and
//! one is believed only while it reproduces `clock_gettime` to the nanosecond.

use crate::{
    base::Ticks,
    capture::{
        SystemClocks,
        sys::{counter, vvar::Copier},
    },
    recording::observation::{Pvclock, Vdso, VdsoClock},
};

const DATA_BYTES: usize = 640;
/// `VDSO_CLOCKMODE_TSC` on x86, `VDSO_CLOCKMODE_ARCHTIMER` on arm64.
const MODE_COUNTER: u32 = 1;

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
    /// The layouts to try, the one that last worked first.
    layouts: Vec<VdsoLayout>,
    pvclock_address: Option<usize>,
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// `struct vdso_clock`: seq, mode, `cycle_last`, [`max_cycles`], mask, mult, shift, and a base time for
/// each clock id.
fn decode(bytes: &[u8], has_max_cycles: bool, clock: libc::clockid_t) -> Option<VdsoClock> {
    let (word, half) =
        (|at| field(bytes, at).map(u64::from_ne_bytes), |at| field(bytes, at).map(u32::from_ne_bytes));
    let mask_at = if has_max_cycles { 24 } else { 16 };
    let base_at = mask_at + 16 + 16 * usize::try_from(clock).ok()?;
    (half(0)?.is_multiple_of(2) && half(4)? == MODE_COUNTER).then_some(VdsoClock {
        cycle_last: Ticks(word(8)?),
        mask: Ticks(word(mask_at)?),
        mult: half(mask_at + 8)?,
        shift: half(mask_at + 12)?,
        seconds: word(base_at)?.cast_signed(),
        shifted_ns: word(base_at + 8)?,
    })
}

impl KernelPages {
    pub fn find() -> Option<Self> {
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let range = |name: &str| {
            let (start, end) =
                maps.lines().find(|line| line.ends_with(name))?.split_once(' ')?.0.split_once('-')?;
            Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
        };
        let (vvar, page, copier) = (range("[vvar]")?, rustix::param::page_size(), Copier::new().ok()?);
        let mut layouts = Vec::new();
        // In a time namespace the first page holds offsets, and the real data has moved to a later one.
        for address in vvar.clone().step_by(page).filter(|&address| copier.copy::<8>(address).is_ok()) {
            for (first, has_max_cycles) in [(0, true), (0, false), (128, true), (128, false)] {
                layouts.extend([224, 232, 240, 248].map(|stride| VdsoLayout {
                    address,
                    first,
                    stride,
                    has_max_cycles,
                }));
            }
        }
        let pvclock_address = range("[vvar_vclock]").map_or(vvar.start + page, |vclock| vclock.start);
        let is_paravirtual = matches!(counter::hypervisor().as_deref(), Some("KVM" | "Xen"));
        Some(Self { copier, layouts, pvclock_address: is_paravirtual.then_some(pvclock_address) })
    }

    pub fn vdso(&mut self, clocks: SystemClocks) -> Option<Vdso> {
        let mut index = 0;
        for layouts in self.layouts.chunk_by(|a, b| a.address == b.address) {
            if let Some((found, vdso)) = (0..2).find_map(|_| self.reproduce(layouts, clocks)) {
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
                (clock.mult != 0 && (clock.time(first)?..=clock.time(last)?).contains(&time)).then_some(clock)
            };
            let monotonic = clock(layout.first, libc::CLOCK_MONOTONIC, monotonic)?;
            let raw = clock(layout.first + layout.stride, libc::CLOCK_MONOTONIC_RAW, raw)?;
            Some((index, Vdso { counter: first, monotonic, raw }))
        })
    }

    /// `struct pvclock_vcpu_time_info` of the first CPU, which speaks for all only if it says "stable".
    pub fn pvclock(&self) -> Option<Pvclock> {
        const STABLE: u8 = 1;
        let copy = || self.copier.copy::<32>(self.pvclock_address?).ok();
        let bytes = copy()?;
        let pvclock = Pvclock { mul: u32::from_ne_bytes(field(&bytes, 24)?), shift: bytes[28].cast_signed() };
        (bytes[0].is_multiple_of(2) && bytes[29] & STABLE != 0 && pvclock.mul != 0 && copy()? == bytes)
            .then_some(pvclock)
    }
}
