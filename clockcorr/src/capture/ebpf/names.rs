//! Decides what a recording may call each program that moves a clock (an [`Author`]).
//!
//! Recordings get attached to public bug reports, and the name of someone's script can be private.
//! So only well-known time programs and kernel threads keep their names, and the others are
//! numbered. An *introduction* tells the person at the machine which program an author is, and is
//! never recorded.

use std::{
    collections::BTreeMap,
    sync::mpsc::{Receiver, SyncSender, sync_channel},
};

use clockcorr_common::hooks::{Call, Process};

use crate::{
    capture::kernel::files::read_text,
    recording::observation::{Author, NUMBERED, Role},
};

const DAEMONS: [&str; 14] = [
    "chronyd",
    "connmand",
    "htpdate",
    "ntp-daemon",
    "ntpd",
    "openntpd",
    "phc2sys",
    "ptp4l",
    "ptpd",
    "ptpd2",
    "sfptpd",
    "statime",
    "systemd-timesyncd",
    "ts2phc",
];
const GUEST_AGENTS: [&str; 5] = [
    "lima-guestagent",
    "prltimesync",
    "qemu-ga",
    "VBoxService",
    "vmtoolsd",
];
const TOOLS: [&str; 10] = [
    "adjtimex",
    "date",
    "hwclock",
    "ntpdate",
    "ntpdig",
    "ntptime",
    "phc_ctl",
    "rdate",
    "sntp",
    "systemd-timedated",
];
const INTERPRETERS: [&str; 7] = ["java", "lua", "node", "perl", "php", "python", "ruby"];
/// `TASK_COMM_LEN`, less the closing zero. The kernel cuts longer names off.
const NAME_BYTES: usize = 15;
/// `PF_KTHREAD`
const KERNEL_THREAD: u32 = 0x0020_0000;
/// Past this many programs the list starts afresh, so that a watch's memory stays bounded.
const MOST_REMEMBERED: usize = 1024;
/// The most introductions that wait to be shown. Further ones are dropped.
const MOST_WAITING: usize = 64;

/// What makes two calls those of one program. It is never recorded.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
enum Identity {
    /// Each process of a daemon is an author of its own.
    Daemon { name: &'static str, pid: u32 },
    /// Any other program may be started again and again, as by cron.
    Program {
        name: String,
        /// Tells `python3 a.py` from `python3 b.py`.
        script: Option<String>,
        in_container: bool,
    },
}

pub struct Names {
    records_every_name: bool,
    numbers: BTreeMap<Identity, u32>,
    programs_seen: u32,
    daemons_seen: u32,
    introduced: Vec<Author>,
    introductions: SyncSender<String>,
}

impl Names {
    /// The receiver gets a sentence about each new author, with its private details.
    pub fn new(records_every_name: bool) -> (Self, Receiver<String>) {
        let (introductions, receiver) = sync_channel(MOST_WAITING);
        let names = Self {
            records_every_name,
            numbers: BTreeMap::new(),
            programs_seen: 0,
            daemons_seen: 0,
            introduced: Vec::new(),
            introductions,
        };
        (names, receiver)
    }

    pub fn author_of(&mut self, call: &Call) -> Author {
        if self.numbers.len().max(self.introduced.len()) >= MOST_REMEMBERED {
            self.numbers.clear();
            self.introduced.clear();
        }
        let process = &call.process;
        let (name, role) = self.name_of(process, script_of(call));
        let instance = match well_known(process) {
            Some((name, Role::Daemon)) => self.number_of(Identity::Daemon {
                name,
                pid: process.pid,
            }),
            _ => 0,
        };
        let author = Author {
            name,
            role,
            parent: (role == Role::Tool).then(|| self.name_of(&call.parent, None).0),
            in_container: process.namespace_depth > 0,
            instance,
        };
        if !self.introduced.contains(&author) {
            let _ = self.introductions.try_send(introduction(&author, call));
            self.introduced.push(author.clone());
        }
        author
    }

    fn name_of(&mut self, process: &Process, script: Option<String>) -> (String, Role) {
        let name = text_of(&process.name);
        if process.flags & KERNEL_THREAD != 0 {
            // A worker's name goes on with its CPU and its number, as in "kworker/0:1".
            let kind = name.split('/').next().unwrap_or_default();
            return (kind.to_owned(), Role::Kernel);
        }
        if let Some((name, role)) = well_known(process) {
            return (name.to_owned(), role);
        }
        if self.records_every_name {
            return (name, Role::Other);
        }
        let number = self.number_of(Identity::Program {
            name,
            script,
            in_container: process.namespace_depth > 0,
        });
        (format!("{NUMBERED}{number}"), Role::Other)
    }

    fn number_of(&mut self, identity: Identity) -> u32 {
        let seen = match identity {
            Identity::Daemon { .. } => &mut self.daemons_seen,
            Identity::Program { .. } => &mut self.programs_seen,
        };
        *self.numbers.entry(identity).or_insert_with(|| {
            *seen = seen.wrapping_add(1);
            *seen
        })
    }
}

fn well_known(process: &Process) -> Option<(&'static str, Role)> {
    let name = text_of(&process.name);
    let lists: [(&[&str], Role); 3] = [
        (&DAEMONS, Role::Daemon),
        (&GUEST_AGENTS, Role::GuestAgent),
        (&TOOLS, Role::Tool),
    ];
    lists.into_iter().find_map(|(names, role)| {
        let is_it = |known: &&&str| known[..known.len().min(NAME_BYTES)] == name;
        Some((*names.iter().find(is_it)?, role))
    })
}

/// The text up to the first zero byte.
fn text_of(bytes: &[u8]) -> String {
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into_owned()
}

/// The caller's command line, which the hook leaves at the end of `call.arguments`.
fn arguments(call: &Call) -> Vec<String> {
    let unused = (call.arguments.len()).saturating_sub(call.arguments_length as usize);
    let arguments = call.arguments[unused..].split(|&byte| byte == 0);
    arguments
        .filter(|argument| !argument.is_empty())
        .map(text_of)
        .collect()
}

/// For an interpreter, its first argument that is no option.
fn script_of(call: &Call) -> Option<String> {
    let name = text_of(&call.process.name);
    let without_version = name.trim_end_matches(|own: char| own.is_ascii_digit() || own == '.');
    let mut arguments = arguments(call).into_iter().skip(1);
    let script = arguments.find(|argument| !argument.starts_with('-'));
    script.filter(|_| INTERPRETERS.contains(&without_version))
}

fn introduction(author: &Author, call: &Call) -> String {
    let Call {
        process, parent, ..
    } = call;
    let name = text_of(&process.name);
    if author.role == Role::Kernel {
        return format!("{author} is {name}, pid {}", process.pid);
    }
    let cgroup = match text_of(&call.cgroup) {
        root if root.is_empty() || root == "/" => String::new(),
        cgroup => format!(", in {cgroup}"),
    };
    let parent_is = match &author.parent {
        Some(label) => format!("{label} is"),
        None => "its parent is".to_owned(),
    };
    format!(
        "{} is `{}`, pid {}{cgroup}; {parent_is} `{}`, pid {}",
        author.name,
        Some(arguments(call).join(" "))
            .filter(|line| !line.is_empty())
            .unwrap_or(name),
        process.pid,
        command_line(parent),
        parent.pid,
    )
}

/// From `/proc` if the process is still there and can be seen, and otherwise its name alone.
fn command_line(process: &Process) -> String {
    const LONGEST: usize = 200;
    let (name, folder) = (text_of(&process.name), format!("/proc/{}", process.pid));
    let line = read_text(&format!("{folder}/cmdline")).replace('\0', " ");
    if line.is_empty() || read_text(&format!("{folder}/comm")) != name {
        return name;
    }
    line.trim_end().chars().take(LONGEST).collect()
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    fn call(name: &str, pid: u32, line: &str) -> Call {
        let mut call = Call::zeroed();
        call.process.name[..name.len()].copy_from_slice(name.as_bytes());
        call.process.pid = pid;
        call.parent.name[..9].copy_from_slice(b"secret.sh");
        let line = format!("{line} ").replace(' ', "\0");
        call.arguments.fill(b'x');
        let start = call.arguments.len() - line.len();
        call.arguments[start..].copy_from_slice(line.as_bytes());
        call.arguments_length = line.len().try_into().unwrap();
        call
    }

    #[test]
    fn only_well_known_programs_and_kernel_threads_keep_their_names() {
        let (mut names, introductions) = Names::new(false);
        let mut worker = call("kworker/3:1", 9, "");
        worker.process.flags = KERNEL_THREAD;
        let calls = [
            call("python3", 1, "python3 a.py"),
            call("python3", 2, "python3 b.py"),
            call("python3", 3, "python3 a.py"),
            call("date", 4, "date -s noon"),
            call("systemd-timesyn", 5, "/lib/systemd/systemd-timesyncd"),
            call("date-fixer", 6, "date-fixer noon"),
            call("date-fixer", 7, "date-fixer dusk"),
            worker,
        ];
        assert_eq!(
            calls.map(|call| names.author_of(&call).to_string()),
            [
                "program 1",
                "program 2",
                "program 1",
                "date (run by program 3)",
                "systemd-timesyncd",
                "program 4",
                "program 4",
                "the kernel thread kworker",
            ]
        );
        let told: Vec<String> = introductions.try_iter().collect();
        assert_eq!(told.len(), 6);
        assert_eq!(
            told[2],
            "date is `date -s noon`, pid 4; program 3 is `secret.sh`, pid 0"
        );
    }

    #[test]
    fn two_processes_of_a_daemon_are_two_authors() {
        let (mut names, _) = Names::new(false);
        let [first, second, again] =
            [7, 8, 7].map(|pid| names.author_of(&call("chronyd", pid, "chronyd")));
        assert!(first.acts_with(&again) && !first.acts_with(&second));
    }

    #[test]
    fn asked_for_names_it_still_records_no_argument() {
        let (mut names, _) = Names::new(true);
        let authors = [call("fix", 1, "fix /home/me"), call("date", 2, "date -s 1")]
            .map(|call| names.author_of(&call).to_string());
        assert_eq!(authors, ["fix", "date (run by secret.sh)"]);
    }
}
