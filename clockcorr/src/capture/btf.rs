//! Finds the kernel structure members that lead the probe to the absolute TSC.

use btfparse::{Error, ErrorKind, Offset, Readable, TypeInformation, TypeVariant};
use clockcorr_common::Layout;

struct Bytes(Vec<u8>);

impl Readable for Bytes {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> btfparse::Result<()> {
        let bytes = usize::try_from(offset).ok().and_then(|start| self.0.get(start..)?.get(..buffer.len()));
        buffer.copy_from_slice(
            bytes.ok_or_else(|| Error::new(ErrorKind::EOF, "past the end of the BTF data"))?,
        );
        Ok(())
    }
}

pub fn layout() -> Result<Layout, String> {
    const PATH: &str = "/sys/kernel/btf/vmlinux";
    let bytes = std::fs::read(PATH).map_err(|error| format!("{PATH}: {error}"))?;
    let types = TypeInformation::new(&Bytes(bytes)).map_err(|error| format!("{PATH}: {error:?}"))?;
    let offset = |structure: &str, member: &str| {
        // Functions and enumerators share these names, so the kind matters.
        let is_wanted = |variant: &TypeVariant| matches!(variant, TypeVariant::Struct(found) if found.name().as_deref() == Some(structure));
        let ids = types.get().iter().filter(|(_, variant)| is_wanted(variant)).map(|(id, _)| *id);
        let mut offsets = ids.filter_map(|id| match types.offset_of(id, member) {
            Ok((_, Offset::ByteOffset(offset))) => Some(offset),
            _ => None,
        });
        offsets.next().ok_or_else(|| format!("BTF has no {structure}.{member}"))
    };
    Ok(Layout {
        array_ptrs: offset("bpf_array", "ptrs")?,
        entry_event: offset("bpf_event_entry", "event")?,
        event_count: offset("perf_event", "count")?,
        event_prev_count: offset("perf_event", "hw.prev_count")?,
    })
}
