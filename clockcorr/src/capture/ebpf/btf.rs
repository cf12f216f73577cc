//! Finds the offsets of the kernel structure members that the eBPF programs read, in the running
//! kernel's type information (BTF).
//!
//! The BTF crates decode every type of the kernel, which takes a third of a second. A few offsets
//! need only an index (`Documentation/bpf/btf.rst`).

use std::{
    io,
    sync::{Arc, LazyLock},
};

use clockcorr_common::{
    Layout,
    hooks::{Abi, HookLayout},
};

const PATH: &str = "/sys/kernel/btf/vmlinux";

/// Why the offset of a member is not known.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BtfError {
    #[error("{PATH}: {0}")]
    Unreadable(Arc<io::Error>),
    #[error("{PATH} is cut off")]
    CutOff,
    #[error("BTF has no {0}")]
    NoMember(String),
}

/// `BTF_KIND_*`
mod kind {
    pub const INT: u32 = 1;
    pub const PTR: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FWD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const VOLATILE: u32 = 9;
    pub const CONST: u32 = 10;
    pub const RESTRICT: u32 = 11;
    pub const FUNC: u32 = 12;
    pub const FUNC_PROTO: u32 = 13;
    pub const VAR: u32 = 14;
    pub const DATASEC: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECL_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

// `struct btf_header` has its own length, then the offset and length of each section.
const HEADER_LENGTH_AT: usize = 4;
const TYPES_SECTION_AT: usize = 8;
const NAMES_SECTION_AT: usize = 16;

/// `struct btf_type` has a name, an info word, and a size or another type. `struct btf_member` is
/// as long: a name, a type and an offset in bits.
const RECORD_BYTES: usize = 3 * WORD_BYTES;
const WORD_BYTES: usize = 4;
const NAME_AT: usize = 0;
const INFO_AT: usize = 4;
const MEMBER_TYPE_AT: usize = 4;
const MEMBER_OFFSET_AT: usize = 8;

/// The low bits of an info word count the members, and those of a member's offset are the offset.
/// Above them is the kind, or a bit field's width.
const LOW_BITS: u32 = 24;
const LOW_MASK: u32 = (1 << LOW_BITS) - 1;
const KIND_MASK: u32 = 0x7f;

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn section(btf: &[u8], at: usize) -> Option<&[u8]> {
    let body = btf.get(word(btf, HEADER_LENGTH_AT)? as usize..)?;
    let offset = word(btf, at)? as usize;
    let length = word(btf, at + WORD_BYTES)? as usize;
    body.get(offset..)?.get(..length)
}

/// How many words follow a type's record. `None` for a kind from a later kernel.
fn trailing_words(kind: u32, members: usize) -> Option<usize> {
    Some(match kind {
        kind::PTR
        | kind::FWD
        | kind::TYPEDEF
        | kind::VOLATILE
        | kind::CONST
        | kind::RESTRICT
        | kind::FUNC
        | kind::FLOAT
        | kind::TYPE_TAG => 0,
        kind::INT | kind::VAR | kind::DECL_TAG => 1,
        kind::ARRAY => 3,
        kind::ENUM | kind::FUNC_PROTO => 2 * members,
        kind::STRUCT | kind::UNION | kind::DATASEC | kind::ENUM64 => 3 * members,
        _ => return None,
    })
}

/// Takes the first type off `types`, and returns its kind and its bytes.
fn next_type<'a>(types: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let info = word(types, INFO_AT)?;
    let kind = (info >> LOW_BITS) & KIND_MASK;
    let words = trailing_words(kind, (info & LOW_MASK) as usize)?;
    Some((kind, types.split_off(..RECORD_BYTES + words * WORD_BYTES)?))
}

struct Types<'a> {
    /// Each type's kind and bytes, from id 1 on.
    records: Vec<(u32, &'a [u8])>,
    names: &'a [u8],
}

impl<'a> Types<'a> {
    /// Indexes the types up to the first of an unknown kind, whose size is unknown too.
    fn index(btf: &'a [u8]) -> Option<Self> {
        let mut types = section(btf, TYPES_SECTION_AT)?;
        Some(Self {
            records: std::iter::from_fn(|| next_type(&mut types)).collect(),
            names: section(btf, NAMES_SECTION_AT)?,
        })
    }

    fn is_named(&self, record: &[u8], name: &str) -> bool {
        let own = word(record, NAME_AT).and_then(|at| self.names.get(at as usize..));
        let after_name = own.and_then(|own| own.strip_prefix(name.as_bytes()));
        after_name.is_some_and(|rest| rest.starts_with(b"\0"))
    }

    /// The offset in bytes of the member at `path` in a structure or union.
    fn offset(&self, record: &[u8], path: &[&str]) -> Option<u32> {
        let mut members = record[RECORD_BYTES..].chunks_exact(RECORD_BYTES);
        members.find_map(|member| self.offset_through(member, path))
    }

    /// As [`Self::offset`], if `member` has the first name of `path` or is anonymous.
    fn offset_through(&self, member: &[u8], path: &[&str]) -> Option<u32> {
        let (name, deeper) = path.split_first()?;
        let rest = if self.is_named(member, name) {
            deeper
        } else if self.is_named(member, "") {
            path
        } else {
            return None;
        };
        let own_offset = (word(member, MEMBER_OFFSET_AT)? & LOW_MASK) / u8::BITS;
        if rest.is_empty() {
            return Some(own_offset);
        }
        let id = word(member, MEMBER_TYPE_AT)? as usize;
        match self.records.get(id.checked_sub(1)?)? {
            (kind::STRUCT | kind::UNION, inner) => Some(own_offset + self.offset(inner, rest)?),
            _ => None,
        }
    }
}

/// The file has megabytes, so it is read once for both programs.
static LAYOUTS: LazyLock<Result<Layouts, BtfError>> = LazyLock::new(|| {
    let bytes = std::fs::read(PATH).map_err(|error| BtfError::Unreadable(error.into()))?;
    let types = Types::index(&bytes).ok_or(BtfError::CutOff)?;
    Ok(Layouts {
        probe: types.probe_layout(),
        hooks: types.hook_layout(),
    })
});

#[derive(Clone)]
struct Layouts {
    probe: Result<Layout, BtfError>,
    hooks: Result<HookLayout, BtfError>,
}

pub fn probe_layout() -> Result<Layout, BtfError> {
    LAYOUTS.clone()?.probe
}

pub fn hook_layout() -> Result<HookLayout, BtfError> {
    LAYOUTS.clone()?.hooks
}

impl Types<'_> {
    fn member(&self, structure: &str, path: &[&str]) -> Result<u32, BtfError> {
        // Functions and enumerators share these names, so the kind matters.
        let mut named = self
            .records
            .iter()
            .filter(|(kind, record)| *kind == kind::STRUCT && self.is_named(record, structure));
        named
            .find_map(|(_, record)| self.offset(record, path))
            .ok_or_else(|| BtfError::NoMember(format!("{structure}.{}", path.join("."))))
    }

    fn probe_layout(&self) -> Result<Layout, BtfError> {
        Ok(Layout {
            array_ptrs: self.member("bpf_array", &["ptrs"])?,
            entry_event: self.member("bpf_event_entry", &["event"])?,
            event_count: self.member("perf_event", &["count"])?,
            event_prev_count: self.member("perf_event", &["hw", "prev_count"])?,
        })
    }

    fn hook_layout(&self) -> Result<HookLayout, BtfError> {
        let task = |member| self.member("task_struct", &[member]);
        Ok(HookLayout {
            task_flags: task("flags")?,
            task_tgid: task("tgid")?,
            task_comm: task("comm")?,
            task_real_parent: task("real_parent")?,
            task_group_leader: task("group_leader")?,
            task_thread_pid: task("thread_pid")?,
            task_mm: task("mm")?,
            task_files: task("files")?,
            task_cgroups: task("cgroups")?,
            pid_level: self.member("pid", &["level"])?,
            mm_arg_start: self.member("mm_struct", &["arg_start"])?,
            mm_arg_end: self.member("mm_struct", &["arg_end"])?,
            files_fdt: self.member("files_struct", &["fdt"])?,
            fdtable_fd: self.member("fdtable", &["fd"])?,
            file_inode: self.member("file", &["f_inode"])?,
            inode_rdev: self.member("inode", &["i_rdev"])?,
            css_set_dfl_cgrp: self.member("css_set", &["dfl_cgrp"])?,
            cgroup_kn: self.member("cgroup", &["kn"])?,
            kernfs_node_name: self.member("kernfs_node", &["name"])?,
            abi: ABI,
        })
    }
}

/// The registers are `di`, `si`, `ax` and `cs`, which is 0x33 in a 64-bit program and 0x23 in another.
#[cfg(target_arch = "x86_64")]
const ABI: Abi = Abi {
    first_argument: 112,
    second_argument: 104,
    result: 80,
    mode_register: 136,
    mode_bit: 0x10,
    native_mode: 0x10,
    adjtimex: 159,
    settimeofday: 164,
    clock_settime: 227,
    clock_adjtime: 305,
};

/// The registers are `x0`, `x1`, `x0` again, and `pstate` with its `PSR_MODE32_BIT`.
#[cfg(target_arch = "aarch64")]
const ABI: Abi = Abi {
    first_argument: 0,
    second_argument: 8,
    result: 0,
    mode_register: 264,
    mode_bit: 0x10,
    native_mode: 0,
    adjtimex: 171,
    settimeofday: 170,
    clock_settime: 112,
    clock_adjtime: 266,
};
