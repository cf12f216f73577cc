//! A guest whose clocks are all wrong, and its host, on one timeline.

use std::time::Duration;

use clockcorr_tests::{
    guest::{Guest, tsc_khz_option},
    json::{float, int},
    ntp::{Lab, Path, Relay},
    run::{Daemon, Scratch, keep, wait_until},
    timeline::{Event, merged},
};
use rustix::process::Signal;

use super::LOAD_IGB;

/// QEMU passes the guest's packets on from the namespace that it runs in. For the guest, that
/// namespace's loopback is 10.0.2.2.
const NETWORK: &str = "-m 1500 -netdev user,id=n -device igb,netdev=n,romfile=";

/// One side's packets to a port, and those from it.
fn by_direction(events: &[Event], source: &str, port: u16) -> [Vec<Event>; 2] {
    let own = events.iter().filter(|event| event.source == source);
    let is_request = |event: &Event| {
        let (_, destination) = event.text.split_once('>').unwrap();
        destination.contains(&port.to_string())
    };
    let (requests, replies) = own.cloned().partition(is_request);
    [requests, replies]
}

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn no_packet_between_a_guest_and_its_host_arrives_before_it_was_sent() {
    let (lab, scratch) = (Lab::start(), Scratch::default());
    let (outputs, port) = lab.enter(|| {
        // The packets that are captured take a way of their own, and have no part in the link.
        let traffic = Relay::start(Lab::SERVER, [Path::default(); 2]);
        let port = traffic.address.port();
        let capture = format!("-Z root --immediate-mode -U --nano udp port {port}");
        // The inner recorder only sends those packets, and keeps to one CPU. Comparing two CPUs' counters
        // makes QEMU's TSC gain up to a millisecond, which is a real step against the server.
        let scenario = format!(
            r#"{LOAD_IGB}; mkdir /etc; echo root:x:0:0::/:/bin/sh >/etc/passwd
            ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up; ip route add default via 10.0.2.2
            date -s '2011-03-04 05:06:07' >/dev/null
            until [ "$(cat /sys/class/net/eth0/carrier)" = 1 ]; do sleep 0.2; done
            settle
            tcpdump -i eth0 -w guest.pcap {capture} 2>/tmp/log & capture=$!
            until grep -q listening /tmp/log; do sleep 0.2; done
            echo @ready; read -r _
            record guest -F 100 --no-rtc --ntp lab={server} --ntp-rate 20 -- sh -c \
                'sleep 2; clockcorr record -d 4s -C 0 -F 10 --backend user --no-rtc -o /tmp/x \
                    --ntp 10.0.2.2:{port} --ntp-rate 10 >/dev/null; sleep 2'
            kill $capture; wait $capture
            keep stamping hwstamp_ctl -i eth0 -t 1 -r 0
            record stamped -d 4s -F 100 --no-rtc --ntp lab={server} --ntp-rate 20
            keep refused strace -f -o /dev/null --seccomp-bpf -P /dev/ptp0 -e trace=ioctl -e inject=ioctl:error=ENODEV:when=20+ \
                clockcorr record -d 3s -F 100 --backend user --no-rtc --ptp /dev/ptp0 --format json -o refused.mcap"#,
            server = Lab::SERVER
        );
        let mut guest = Guest::boot("x86-tracers", &tsc_khz_option(1.0 / 1.015), NETWORK, &scenario);
        let mut tcpdump = scratch.program("tcpdump");
        tcpdump.args(["-i", "lo", "-w", "host.pcap"]).args(capture.split(' '));
        let tcpdump = Daemon::start(&mut tcpdump);
        let recorder = scratch.start(&format!(
            "record -d 10m -F 100 --backend user -o host.mcap --ntp lab={} --ntp-rate 20",
            Lab::SERVER
        ));
        wait_until("tcpdump captures", || scratch.path("host.pcap").exists());
        scratch.wait_for_samples("host.mcap", 100);
        guest.wait_for("@ready");
        guest.press_enter();
        let outputs = guest.finish();
        recorder.end(Signal::INT);
        tcpdump.end(Signal::INT).exits(0);
        (outputs, port)
    });
    keep("host.mcap", &scratch.read("host.mcap"));
    for (name, bytes) in &outputs.0 {
        scratch.write(name, bytes);
    }

    let true_hz = float(&scratch.report("host.mcap").segments("lab")[0]["hz"]);
    for name in ["guest", "stamped"] {
        let report = outputs.report(name);
        report.assert_faults(&["wrong_frequency", "wall_clock_offset"]);
        for check in ["rate", "wall_clock"] {
            assert_eq!(report.check(check)["status"], "fail");
        }
        report.finding("against lab");
        let model = &report.segments("lab")[0];
        let doubt = 2.0 * float(&model["bound_ns"])
            / (int(&model["end_ns"]) - int(&model["start_ns"])) as f64;
        assert!(
            (float(&model["hz"]) / true_hz - 1.0).abs() <= 1.1 * doubt,
            "{model}"
        );
        assert!((float(&model["hz"]) / float(&report["declared"]["hz"]) - 1.015).abs() < 2e-3);
        let behind = -int(&report["servers"][0]["wall_offset"]["max_ns"]);
        assert!(behind > Duration::from_hours(10 * 365 * 24).as_nanos().cast_signed());
    }
    // From its twentieth on, every ioctl of the thread that reads the card's clock was made to fail.
    let refused = outputs.report("refused");
    let sampled = refused.segments("ptp0").last().unwrap();
    assert!(
        int(&sampled["end_ns"]) > 2_500_000_000,
        "{}",
        refused.digest()
    );
    assert!(!refused.to_string().contains("ptp_stopped"));

    // QEMU's card stamps what it sends, and of what it receives only PTP.
    outputs.ran("stamping").exits(0);
    let stamps = |name| outputs.report(name)["servers"][0]["stamps"][0].clone();
    assert_eq!([stamps("guest"), stamps("stamped")], ["kernel", "hardware"]);

    assert_both_links_agree(&scratch, port);
}

/// The server links the two recordings, and the packets link the two captures. Each must do alone, and so must both.
fn assert_both_links_agree(scratch: &Scratch, port: u16) {
    let recorded =
        "-r host=host.mcap -r guest=guest.mcap --to realtime host.pcap@host: guest.pcap@guest:";
    let by_server = format!("{recorded},offset=0s");
    let [by_server, by_packets, by_both] =
        [&by_server, "host.pcap guest.pcap", recorded].map(|arguments| {
            let events = merged(scratch, arguments);
            let [asked, answered] = by_direction(&events, "guest.pcap", port);
            let [heard, told] = by_direction(&events, "host.pcap", port);
            for (sent, arrived) in [(&asked, &heard), (&told, &answered)] {
                assert!(
                    sent.len() >= 10 && sent.len() == arrived.len(),
                    "{events:?}"
                );
                for (sent, arrived) in sent.iter().zip(arrived) {
                    let (delay, reach) = (arrived.time - sent.time, sent.bound() + arrived.bound());
                    assert!(
                        delay >= -reach && !sent.extrapolated,
                        "{sent:?} {arrived:?}"
                    );
                }
            }
            [asked, answered].concat()
        });
    for ((one, other), both) in by_server.iter().zip(&by_packets).zip(&by_both) {
        assert!(
            (one.time - other.time).abs() <= one.bound() + other.bound(),
            "{one:?} {other:?}"
        );
        assert!(both.bound() <= one.bound().min(other.bound()), "{both:?}");
    }
}
