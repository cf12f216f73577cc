//! What a `PyTorch` trace says of its part in a distributed job: its host, and the collectives in which every rank of a
//! group waits for all the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::bytes::Regex;
use serde_json::Value;

use super::{
    event::{JsonEvent, Key},
    object::Object,
};

/// A trace with more collectives is taken to have none.
const MAX_COLLECTIVES: usize = 1 << 20;
/// The collectives whose result on each rank depends on every other rank, in lower case and without underscores. The
/// root of a broadcast, or a leaf of a reduction, need not wait for anyone.
const KINDS: [&str; 4] = ["allreduce", "allgather", "reducescatter", "barrier"];

/// The start of the name of a collective or a step. Few events have it, and only those are parsed again.
static OF_INTEREST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(gloo:|nccl(Dev)?Kernel_|ProfilerStep#)"#).expect("it is valid")
});

#[derive(Clone, Copy)]
pub struct Collective {
    /// Its index in [`KINDS`], and for an all-reduce, whose size is the same on every rank, its number of elements.
    pub kind: (usize, Option<u64>),
    /// Its number in its group, which newer traces give for NCCL.
    pub number: Option<u64>,
    /// When the rank entered it and left it, in ns since the trace's base time.
    pub times: [i128; 2],
    pub resolution_ns: u64,
    /// How often the times of its thread's collectives had gone back before it.
    pub setbacks: u32,
}

#[derive(Default)]
pub struct Rank {
    /// Its number, and how many ranks the job has.
    pub place: Option<(u64, u64)>,
    pub host: Option<String>,
    /// Whether each of its process groups has every rank, if the trace says.
    pub has_only_whole_groups: Option<bool>,
    /// The collectives of each group. Those that name no group are under the empty name.
    pub groups: BTreeMap<String, Vec<Collective>>,
    /// The names of the profiler's steps, such as `ProfilerStep#7`.
    pub steps: BTreeSet<Vec<u8>>,
    /// The start of each thread's latest collective, and its [`Collective::setbacks`].
    pub threads: BTreeMap<Vec<u8>, (i128, u32)>,
    count: usize,
}

fn kind_in(name: &[u8]) -> Option<usize> {
    let name = String::from_utf8_lossy(name)
        .to_lowercase()
        .replace('_', "");
    KINDS.iter().position(|kind| name.contains(kind))
}

impl Rank {
    pub fn learn_value(&mut self, key: &str, text: &[u8]) {
        let value = || serde_json::from_slice::<Value>(text).unwrap_or_default();
        match key {
            "host_name" => self.host = value().as_str().map(str::to_owned),
            "distributedInfo" => {
                let info = value();
                self.place = info["rank"].as_u64().zip(info["world_size"].as_u64());
                let is_whole = |group: &Value| group["pg_size"] == info["world_size"];
                self.has_only_whole_groups = info["pg_config"]
                    .as_array()
                    .map(|all| all.iter().all(is_whole));
            }
            _ => {}
        }
    }

    /// Takes note of a slice with these `times`, if it is a collective or a step.
    #[inline]
    pub fn learn_slice(&mut self, event: &JsonEvent, times: [i128; 2], resolution_ns: u64) {
        if OF_INTEREST.is_match(event.text) {
            self.learn_by_name(event, times, resolution_ns);
        }
    }

    fn learn_by_name(
        &mut self,
        event: &JsonEvent,
        times: [i128; 2],
        resolution_ns: u64,
    ) -> Option<()> {
        let object = Object::parse(event.text).ok()?;
        let text = |path| Some(&event.text[object.find(path)?]);
        let number = |path| str::from_utf8(text(path)?).ok()?.parse().ok();
        // The name is matched with its opening quote.
        let name = object.range_of("name")?;
        OF_INTEREST
            .find(&event.text[name.start - 1..name.end])
            .filter(|found| found.start() == 0)?;
        let name = &event.text[name];
        if name.starts_with(b"ProfilerStep#") {
            if self.steps.len() < MAX_COLLECTIVES {
                self.steps.insert(name.to_vec());
            }
            return Some(());
        }
        // NCCL makes some collectives of others, so the kernel's name counts unless it says nothing.
        let is_generic = name.starts_with(b"ncclDevKernel_Generic");
        let kind = kind_in(if is_generic {
            text("args.Collective name")?
        } else {
            name
        })?;
        // No rank waits for an empty tensor.
        let is_empty =
            number("args.In msg nelems") == Some(0) || text("args.Input Dims") == Some(b"[[0]]");
        // A slice of the CPU is drawn again on the GPU's track.
        if text("cat") == Some(b"gpu_user_annotation") || is_empty {
            return None;
        }
        let group = text("args.Process Group Name").map(|name| {
            let members = text("args.Process Group Ranks").unwrap_or_default();
            String::from_utf8_lossy(&[name, b" ", members].concat()).into_owned()
        });
        self.count += 1;
        if self.count > MAX_COLLECTIVES {
            self.groups.clear();
            return None;
        }
        let thread = event.get(Key::Thread).unwrap_or_default().to_vec();
        let (latest, setbacks) = self.threads.entry(thread).or_insert((times[0], 0));
        *setbacks += u32::from(times[0] < *latest);
        *latest = times[0];
        self.groups
            .entry(group.unwrap_or_default())
            .or_default()
            .push(Collective {
                kind: (kind, number("args.In msg nelems").filter(|_| kind == 0)),
                number: number("args.Seq"),
                times,
                resolution_ns,
                setbacks: *setbacks,
            });
        Some(())
    }
}
