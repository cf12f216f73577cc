//! Perfetto's trace processor reading a merge of several machines.

use std::fmt::Write as _;

use clockcorr::Clock;
use clockcorr_tests::{
    json::int,
    run::Scratch,
    sim::{Machine, Server},
    timeline::ask_perfetto,
    traces::{FTRACE, TextTrace, perfetto_ftrace, perfetto_slices, readings},
};
use serde_json::{Value, json};

const MARKER: TextTrace = TextTrace {
    event: "             app-42      [001] ..... {}: tracing_mark_write: B|42|frame\n",
    ..FTRACE
};
const SWITCH: TextTrace = TextTrace {
    event: "             app-42      [001] d..2. {}: sched_switch: prev_comm=app prev_pid=42 \
            prev_prio=120 prev_state=R+ ==> next_comm=app next_pid=42 next_prio=120\n",
    ..FTRACE
};

/// A slice with a flow to the next, in a process that is named and in one that is not.
fn chrome(times: &[i128]) -> String {
    let [first, second] = [times[0], times[1]].map(|ns| ns / 1000);
    json!([
        {"ph": "M", "name": "process_name", "pid": 7, "args": {"name": "rank"}},
        {"ph": "X", "name": "step", "pid": 7, "tid": 7, "ts": first, "dur": 50},
        {"ph": "s", "name": "go", "cat": "c", "id": 1, "pid": 7, "tid": 7, "ts": first + 10},
        {"ph": "X", "name": "kernel", "pid": 0, "tid": "stream", "ts": second, "dur": 50},
        {"ph": "f", "bp": "e", "name": "go", "cat": "c", "id": 1, "pid": 0, "tid": "stream", "ts": second + 10},
    ])
    .to_string()
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn machines_with_the_same_processes_and_cpus_stay_apart() {
    let machines = [1, 2, 3].map(|number| Machine::numbered(number, &[Server::default()]));
    let scratch = Scratch::default();
    let mut arguments = "merge -o all.zip".to_owned();
    for (name, machine) in ('a'..).zip(&machines) {
        let at = |clock| readings(machine, clock);
        scratch.write(&format!("{name}.mcap"), machine.recording());
        write!(arguments, " -r {name}={name}.mcap").unwrap();
        for (kind, clock, bytes) in [
            ("json", "mono", chrome(&at(Clock::Monotonic)).into_bytes()),
            ("marker", "perf", MARKER.text(&at(Clock::Perf)).into()),
            ("switch", "perf", SWITCH.text(&at(Clock::Perf)).into()),
            ("slices", "", perfetto_slices(&at(Clock::Monotonic), 3)),
            ("frequency", "", perfetto_ftrace(&at(Clock::Boottime))),
        ] {
            scratch.write(&format!("{name}.{kind}"), bytes);
            write!(arguments, " {name}.{kind}@{name}:{clock}").unwrap();
        }
    }
    scratch.run(&arguments).exits(0);

    let [firsts, processes, flows, states, groups] = ask_perfetto(
        &scratch,
        "all.zip",
        [
            "select what, count(*) as tracks, min(first) as least, max(first) as most from (
               select name as what, min(ts) as first from slice
                 where name in ('step', 'frame', 'work') group by name, track_id
               union all select 'sched', min(ts) from sched group by ucpu
               union all select 'frequency', min(ts) from counter join track on track.id = track_id
                 where name = 'cpufreq' group by track_id
             ) group by what",
            "select name from process where name like '%rank' order by name",
            "select count(*) as flows from flow
               join thread_track one on one.id = (select track_id from slice where id = slice_out)
               join thread_track other on other.id = (select track_id from slice where id = slice_in)
               join thread sender on sender.utid = one.utid
               join thread receiver on receiver.utid = other.utid
               join process own on own.upid = sender.upid
               left join process their on their.upid = receiver.upid
             where own.pid - coalesce(their.pid, 0) = 7",
            "select distinct end_state from sched where end_state is not null",
            "select parent.name from track join track parent on parent.id = track.parent_id
             where track.name like '%.marker' order by 1",
        ],
    );
    let truth = readings(&machines[0], Clock::Monotonic)[0];
    assert_eq!(firsts.len(), 5, "{firsts:?}");
    for row in firsts {
        let is_near = |time: &Value| (int(time) - truth).abs() < 20_000;
        assert!(row[1] == 3 && is_near(&row[2]) && is_near(&row[3]), "{row}");
    }
    assert_eq!(
        json!(processes),
        json!([["a: rank"], ["b: rank"], ["c: rank"]])
    );
    assert_eq!(json!(flows), json!([[3]]));
    assert_eq!(json!(states), json!([["R+"]]));
    assert_eq!(json!(groups), json!([["a"], ["b"], ["c"]]));
}
