//! `clockcorr diff`, on simulated recordings.

use clockcorr_tests::{
    SECOND,
    json::{Report, assert_mentions, items},
    run::Scratch,
    sim::{Fault, Machine},
};

#[test]
fn healthy_runs_of_one_machine_show_no_difference() {
    let scratch = Scratch::default();
    for seed in 0..20 {
        for (name, seed) in [("a", seed), ("b", seed + 100)] {
            scratch.write(
                name,
                Machine {
                    seed,
                    cpus: 4,
                    duration_ns: SECOND,
                    ..Machine::default()
                }
                .recording(),
            );
        }
        assert_mentions(
            scratch.run("diff a b").exits(0),
            &["No differences", "rate of monotonic"],
        );
    }
    let live = scratch.shell(
        "for name in c d; do clockcorr record -d 1s --backend user -o $name >/dev/null; done; \
         clockcorr diff c d",
    );
    assert_mentions(live.exits(0), &["No differences"]);
}

#[test]
fn diff_names_what_changed_and_nothing_else() {
    let scratch = Scratch::with_recording(&Machine::default());
    let differences = |machine: Machine| {
        scratch.write("y.mcap", machine.recording());
        let diff = Report::parse(
            scratch
                .run("diff x.mcap y.mcap --format json")
                .exits(0)
                .as_bytes(),
        );
        items(&diff["differences"])
            .iter()
            .map(|change| format!("{} {}", change["what"], change["size"]))
            .collect::<Vec<_>>()
    };
    let [slept] = &differences(Machine {
        slept_ns: 90 * SECOND,
        ..Machine::default()
    })[..] else {
        panic!()
    };
    assert_mentions(slept, &["time asleep", "+90 s"]);
    let steered = differences(Machine::with(&[(0, Fault::Steer { ppb: 30_000.0 })]));
    assert!(
        steered.len() == 1
            && steered[0].contains("rate of monotonic ")
            && steered[0].contains("+30 ppm"),
        "{steered:?}"
    );
    assert_mentions(
        &differences(Machine {
            page_error_ns: None,
            ..Machine::default()
        })
        .concat(),
        &["hypervisor", "userpage"],
    );
    assert_mentions(
        &differences(Machine {
            skews: vec![(1, 5000, 0.0)],
            ..Machine::default()
        })
        .concat(),
        &["check cpu_sync", "offset of CPU 1"],
    );
}
