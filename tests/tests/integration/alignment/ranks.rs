//! The ranks of a `PyTorch` job are lined up by their collectives.

use std::ops::Range;

use clockcorr_tests::{
    MILLISECOND,
    json::{assert_mentions, int},
    run::{Ran, Scratch, repository},
    sim::{
        job::{self, bounds, over_gloo, write_distorted},
        traffic::{Distortion, START_NS},
    },
    timeline::{ask_perfetto, merged},
    traces::seconds,
};
use serde_json::{Value, json};

use super::captures::BEHIND;

const HALF_A_MILLISECOND: i128 = 500_000;

/// Writes the traces as `0`, `1` and so on. All but the first are on a distorted `clock`.
fn written(traces: &[Value], clock: Distortion) -> Scratch {
    let scratch = Scratch::default();
    for (rank, trace) in traces.iter().enumerate() {
        let clock = if rank == 0 {
            Distortion::default()
        } else {
            clock
        };
        write_distorted(&scratch, &rank.to_string(), trace, clock);
    }
    scratch
}

fn names_of(traces: &[Value]) -> String {
    let names: Vec<String> = (0..traces.len()).map(|rank| rank.to_string()).collect();
    names.join(" ")
}

#[track_caller]
fn assert_come_back(traces: &[Value]) {
    let widest = bounds(&written(traces, BEHIND), &names_of(traces), "1")
        .pop()
        .unwrap();
    println!("the widest bound is {widest} ns");
    assert!(widest < HALF_A_MILLISECOND);
    for step_ns in [-40 * MILLISECOND, 40 * MILLISECOND] {
        let clock = Distortion {
            step: (0.7, step_ns),
            ..Distortion::ALL
        };
        let all = bounds(&written(traces, clock), &names_of(traces), "1");
        println!(
            "with a slew and a step, the median is {} ns",
            all[all.len() / 2]
        );
        assert!(all[all.len() / 2] < HALF_A_MILLISECOND);
    }
}

#[test]
fn ranks_come_back_within_their_bounds_and_a_broadcast_shows_nothing() {
    let with_broadcasts = |rank, step: usize| match step % 5 {
        2 => ("gloo:broadcast", json!({})),
        _ => over_gloo(rank, step),
    };
    assert_come_back(&job::traces(3, 200, with_broadcasts));
}

#[test]
fn nccl_kernels_match_by_their_group_and_number_even_if_a_rank_lacks_some() {
    let describe = |rank, step: usize| {
        let arguments =
            json!({"Process Group Name": "3", "Process Group Ranks": "[0, 1, 2]", "Seq": step});
        match step {
            _ if rank == 2 && step == 0 => ("aten::add", json!({})),
            _ if step % 7 == 3 => (
                "ncclDevKernel_Broadcast_RING_LL(ncclDevKernelArgs)",
                arguments,
            ),
            _ => (
                "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgs)",
                arguments,
            ),
        }
    };
    let widest = bounds(
        &written(&job::traces(3, 100, describe), BEHIND),
        "0 1 2",
        "2",
    )
    .pop();
    assert!(widest.unwrap() < HALF_A_MILLISECOND);
}

#[test]
fn ranks_of_one_host_share_its_clock_unless_their_collectives_refute_that() {
    let mut traces = job::traces(3, 100, over_gloo);
    traces[2]["host_name"] = "host1".into();
    let scratch = written(&traces, OFFSET_ONLY);
    assert!(bounds(&scratch, "0 1 2", "2").pop().unwrap() < HALF_A_MILLISECOND);
    let summary = scratch.run("merge 0 1 2").stderr;
    let shifts: Vec<&str> = summary
        .lines()
        .filter_map(|line| Some(line.split_once("shifted")?.1))
        .collect();
    assert!(shifts.len() == 2 && shifts[0] == shifts[1], "{summary}");
    assert_mentions(
        &scratch.run("merge 1 2").stderr,
        &[
            "not shifted, since it has the clock of 1",
            "100 matched collectives",
        ],
    );

    let truth_ns = START_NS + 1200 * MILLISECOND;
    scratch.write(
        "log",
        format!(
            "{} saved\n",
            seconds((truth_ns + OFFSET_ONLY.offset_ns).into(), 6)
        ),
    );
    let events = merged(&scratch, "0 1 2 log@host1:");
    let line = events.iter().find(|own| own.source == "log").unwrap();
    assert!((line.time - i128::from(truth_ns)).abs() <= line.estimate().min(HALF_A_MILLISECOND));

    for trace in &mut traces {
        trace["host_name"] = "localhost".into();
    }
    assert!(
        bounds(&written(&traces, BEHIND), "0 1 2", "2")
            .pop()
            .unwrap()
            < HALF_A_MILLISECOND
    );
}

const OFFSET_ONLY: Distortion = Distortion {
    rate: 0.0,
    ..BEHIND
};

#[test]
fn a_match_that_is_not_certain_moves_nothing() {
    type Change = fn(&mut Value);
    let changes: [(Change, &str); 4] = [
        (
            |own| own["traceEvents"][2]["name"] = "aten::add".into(),
            "the same collectives",
        ),
        (
            |own| own["traceEvents"][1]["name"] = "ProfilerStep#3".into(),
            "the same profiler steps",
        ),
        (
            |own| own["distributedInfo"]["pg_config"][0]["pg_size"] = 2.into(),
            "do not name their groups",
        ),
        (
            |own| own["distributedInfo"]["world_size"] = 8.into(),
            "not two ranks of one job",
        ),
    ];
    for (change, cause) in changes {
        let mut traces = job::traces(3, 50, over_gloo);
        change(&mut traces[1]);
        let scratch = written(&traces, OFFSET_ONLY);
        assert_mentions(&scratch.run("merge 0 1").stderr, &[cause]);
        for event in merged(&scratch, "0 1")
            .iter()
            .filter(|own| own.source == "1")
        {
            let truth = int(&serde_json::from_str::<Value>(&event.text).unwrap()["truth"]);
            assert_eq!(
                (event.time - truth, event.bound_ns),
                (OFFSET_ONLY.offset_ns.into(), None)
            );
        }
    }
}

/// A job that spends most of its time in collectives, a long one and a short one in turn.
const BUSY: [[Range<f64>; 2]; 2] = [[100.0..3000.0, 100.0..900.0], [60.0..400.0, 50.0..500.0]];

#[test]
fn ranks_from_two_windows_of_a_regular_job_are_not_matched() {
    let steady = [[4950.0..5050.0, 200.0..400.0]];
    // Its ten collectives differ from each other, and repeat closely in every step.
    let patterned: Vec<_> = (1..=10)
        .map(f64::from)
        .map(|own| [900.0 * own..910.0 * own, 200.0..300.0])
        .collect();
    for (seed, paces) in (0..).zip([
        &[[4500.0..5500.0, 30.0..300.0]],
        &BUSY[..],
        &steady,
        &patterned,
    ]) {
        for steps in [3, 5, 10, 20, 40, 80] {
            for distance in [1, 2, 10, steps] {
                let mut traces = job::paced(2, steps + distance, seed, paces, over_gloo);
                for (window, trace) in traces.iter_mut().enumerate() {
                    let events = trace["traceEvents"].as_array_mut().unwrap();
                    *events = events[1 + 2 * distance * window..][..2 * steps].to_vec();
                }
                let said = written(&traces, OFFSET_ONLY).run("merge 0 1").stderr;
                assert!(
                    said.contains("cannot be lined up") && !said.contains("shifted"),
                    "job {seed}, {distance} apart: {said}"
                );
            }
        }
    }
}

#[test]
fn a_busy_job_is_matched_and_a_change_that_its_collectives_hide_is_within_the_bounds() {
    for seed in 0..6 {
        let traces = job::paced(2, 120, seed, &BUSY, over_gloo);
        let widest = bounds(&written(&traces, BEHIND), "0 1", "1").pop();
        assert!(widest.unwrap() < HALF_A_MILLISECOND, "{widest:?}");
        for ns in [-450_000, -200_000, 200_000, 450_000] {
            let stepped = Distortion {
                step: (0.6, ns),
                ..BEHIND
            };
            let slewed = Distortion {
                slew: (0.3, 0.5, ns as f64 / 4e7),
                ..BEHIND
            };
            for clock in [stepped, slewed] {
                bounds(&written(&traces, clock), "0 1", "1");
            }
        }
    }
}

#[test]
fn events_before_the_first_collective_keep_their_bounds_if_the_clock_goes_back_past_them() {
    let traces = job::traces(2, 100, over_gloo);
    for back_ms in [300, 370, 400] {
        let clock = Distortion {
            step: (0.7, -back_ms * MILLISECOND),
            ..BEHIND
        };
        bounds(&written(&traces, clock), "0 1", "1");
    }
}

#[test]
fn one_collective_in_which_a_rank_did_not_wait_moves_nothing() {
    let mut traces = job::traces(2, 60, over_gloo);
    let (early, late) = (&mut traces[0]["traceEvents"][60], 1500.0);
    early["ts"] = (early["ts"].as_f64().unwrap() - late).into();
    early["dur"] = 5.into();
    let scratch = written(&traces, Distortion::default());
    assert!(bounds(&scratch, "0 1", "1").pop().unwrap() < HALF_A_MILLISECOND);
    assert!(
        !scratch
            .run("merge 0 1")
            .stderr
            .contains("changes its course")
    );
}

#[test]
fn a_copy_of_a_rank_is_on_the_clock_of_another() {
    let fast = Distortion {
        rate: 0.01,
        ..BEHIND
    };
    let scratch = written(&job::traces(2, 100, over_gloo), fast);
    let copy: Value = serde_json::from_str(scratch.run("retime 1 --onto 0").exits(0)).unwrap();
    for event in &copy["traceEvents"].as_array().unwrap()[1..] {
        let truth_ns = int(&event["truth"]) - int(&copy["baseTimeNanoseconds"]);
        assert!(
            (event["ts"].as_f64().unwrap() * 1e3 - truth_ns as f64).abs() < 1e5,
            "{event}"
        );
    }
}

/// Fails unless Perfetto has each rank in a process of its own, and all in each of their all-reduces at once.
fn assert_apart_in_perfetto(traces: &[Value]) {
    let scratch = &written(traces, BEHIND);
    scratch
        .run(&format!("merge {} -o all.zip", names_of(traces)))
        .exits(0);
    let slices = "select upid, ts, dur, row_number() over (partition by upid order by ts) as turn
        from slice join thread_track on slice.track_id = thread_track.id join thread using (utid)
        where slice.name = 'gloo:all_reduce'";
    let turns = format!(
        "select count(distinct upid), min(ts + dur) - max(ts) from ({slices}) group by turn"
    );
    let [turns] = ask_perfetto(scratch, "all.zip", [&turns]);
    assert!(turns.len() >= 100);
    for turn in turns {
        assert!(
            turn[0] == traces.len() && int(&turn[1]) > -HALF_A_MILLISECOND,
            "{turn}"
        );
    }
}

#[test]
#[ignore = "needs trace-processor: cargo xtask test readers"]
fn perfetto_keeps_the_ranks_apart() {
    assert_apart_in_perfetto(&job::traces(3, 100, over_gloo));
}

#[test]
#[ignore = "needs root, pytorch, trace-processor: cargo xtask test soak"]
fn real_ranks_over_gloo_come_back_within_half_a_millisecond() {
    let python = std::env::var_os("CLOCKCORR_PYTORCH").expect("run this test with `cargo xtask`");
    let scratch = Scratch::default();
    let mut job = scratch.program("unshare");
    job.args([
        "--net",
        "sh",
        "-ec",
        r#"ip link set lo up; exec "$@""#,
        "sh",
    ])
    .arg(python);
    Ran::of(job.arg(repository().join("tests/readers/pytorch_ranks.py"))).exits(0);
    let read = |rank| serde_json::from_slice(&scratch.read(&format!("rank{rank}.json"))).unwrap();
    let mut traces: [Value; 2] = [0, 1].map(read);
    assert_come_back(&traces);
    for (rank, trace) in traces.iter_mut().enumerate() {
        trace["host_name"] = format!("host{rank}").into();
    }
    assert_come_back(&traces);
    assert_apart_in_perfetto(&traces);
}
