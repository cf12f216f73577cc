//! Finds the kernel structure members that lead the probe to the absolute TSC.
//!
//! The BTF crates decode every type of the kernel, which takes a third of a second. Four offsets need
//! only an index (`Documentation/bpf/btf.rst`).

use clockcorr_common::Layout;

const STRUCT: u32 = 4;
const UNION: u32 = 5;
/// A type begins with its name, its kind and count, and a size or another type. A member is as long:
/// its name, its type and its offset in bits.
const RECORD_BYTES: usize = 12;

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

struct Types<'a> {
    /// Each type's kind and bytes, from id 1 on.
    records: Vec<(u32, &'a [u8])>,
    names: &'a [u8],
}

impl<'a> Types<'a> {
    fn index(btf: &'a [u8]) -> Option<Self> {
        let section = |at| {
            btf.get(word(btf, 4)? as usize..)?
                .get(word(btf, at)? as usize..)?
                .get(..word(btf, at + 4)? as usize)
        };
        let (mut rest, names) = (section(8)?, section(16)?);
        let next = || {
            let info = word(rest, 4)?;
            let (kind, count) = (info >> 24 & 0x7f, (info & 0xff_ffff) as usize);
            let tail = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | 14 | 17 => 4,
                3 => 12,
                6 | 13 => 8 * count,
                STRUCT | UNION | 15 | 19 => 12 * count,
                // A kind from a later kernel has no known size. The types before it will do.
                _ => return None,
            };
            Some((kind, rest.split_off(..RECORD_BYTES + tail)?))
        };
        Some(Self { records: std::iter::from_fn(next).collect(), names })
    }

    fn is_named(&self, record: &[u8], name: &str) -> bool {
        let own = word(record, 0).and_then(|at| self.names.get(at as usize..)?.strip_prefix(name.as_bytes()));
        own.is_some_and(|rest| rest.first() == Some(&0))
    }

    /// The offset in bytes of the member at `path`, looking into anonymous structures and unions.
    fn offset(&self, record: &[u8], path: &[&str]) -> Option<u32> {
        let Some((name, deeper)) = path.split_first() else { return Some(0) };
        record[RECORD_BYTES..].chunks_exact(RECORD_BYTES).find_map(|member| {
            let path = if self.is_named(member, name) {
                deeper
            } else {
                self.is_named(member, "").then_some(path)?
            };
            let (kind, inner) = self.records.get((word(member, 4)? as usize).checked_sub(1)?)?;
            let within = self.offset(
                inner,
                Some(path).filter(|path| path.is_empty() || matches!(*kind, STRUCT | UNION))?,
            )?;
            // The high byte is a bit field's width.
            Some((word(member, 8)? & 0xff_ffff) / 8 + within)
        })
    }
}

pub fn layout() -> Result<Layout, String> {
    const PATH: &str = "/sys/kernel/btf/vmlinux";
    let bytes = std::fs::read(PATH).map_err(|error| format!("{PATH}: {error}"))?;
    let types = Types::index(&bytes).ok_or(format!("{PATH} is cut off"))?;
    let offset = |structure: &str, path: &[&str]| {
        // Functions and enumerators share these names, so the kind matters.
        let mut named = types
            .records
            .iter()
            .filter(|(kind, record)| *kind == STRUCT && types.is_named(record, structure));
        named
            .find_map(|(_, record)| types.offset(record, path))
            .ok_or_else(|| format!("BTF has no {structure}.{}", path.join(".")))
    };
    Ok(Layout {
        array_ptrs: offset("bpf_array", &["ptrs"])?,
        entry_event: offset("bpf_event_entry", &["event"])?,
        event_count: offset("perf_event", &["count"])?,
        event_prev_count: offset("perf_event", &["hw", "prev_count"])?,
    })
}
