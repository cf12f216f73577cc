//! Logs and a capture that the real programs write, in a network namespace of the test's own.

use clockcorr_tests::{run::Scratch, timeline::events_of};

/// Each step is made between two readings of the wall clock, which go to `truth`.
const CLIENT: &str = r#"
import logging, socket, subprocess, time, urllib.request
for name, layout in [("dash", "%(asctime)s - %(levelname)s - %(message)s"), ("comma", "%(asctime)s,%(levelname)s,%(message)s"),
                     ("colon", "%(asctime)s:%(levelname)s:%(message)s"), ("level", "%(levelname)s %(asctime)s %(message)s")]:
    handler = logging.FileHandler(name + ".log")
    handler.setFormatter(logging.Formatter(layout))
    logging.root.addHandler(handler)
with open("truth", "w") as truth:
    for step in range(3):
        before = time.time_ns()
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:8080/step{step}")
        except OSError:
            logging.exception(f"PM step{step}")
        subprocess.run(["logger", "-u", "syslog.socket", f"step{step}"], check=True)
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"x" * step, ("127.0.0.1", 9))
        while open("classic.log").read().count("step") <= step:
            time.sleep(0.01)
        print(before, time.time_ns(), file=truth)
        time.sleep(0.3)
"#;

const SCRIPT: &str = r#"
ip link set lo up
cat >nginx.conf <<END
daemon off; master_process off; user root; pid nginx.pid; error_log error.log;
events {}
http {
    access_log access.log; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server { listen 127.0.0.1:8080; root empty; }
}
END
cat >rsyslog.conf <<END
module(load="imuxsock" SysSock.Use="off")
input(type="imuxsock" Socket="$PWD/syslog.socket")
action(type="omfile" file="$PWD/iso.log" template="RSYSLOG_FileFormat")
action(type="omfile" file="$PWD/classic.log" template="RSYSLOG_TraditionalFileFormat")
END
touch classic.log
"$CLOCKCORR_LOG_WRITERS"/nginx -p "$PWD" -e error.log -c nginx.conf & nginx=$!
"$CLOCKCORR_LOG_WRITERS"/rsyslogd -n -iNONE -M "$CLOCKCORR_LOG_WRITERS" -f "$PWD/rsyslog.conf" & rsyslog=$!
dumpcap -q -i lo -f 'udp port 9' -c 3 -a duration:60 -w - >lo.pcapng 2>dumpcap.err & dumpcap=$!
trap 'kill $nginx $rsyslog; wait' EXIT
timeout 60 sh -c 'until test -S syslog.socket -a -s nginx.pid -a -s lo.pcapng; do sleep 0.05; done'
timeout 60 python3 client.py
wait $dumpcap
"#;

#[test]
#[ignore = "needs root, python, packet-tools, log-writers: cargo xtask test live"]
fn what_nginx_rsyslog_python_and_dumpcap_write_is_merged_at_its_true_times() {
    let scratch = Scratch::default();
    scratch.write("client.py", CLIENT);
    scratch.write("write.sh", SCRIPT);
    let script = "export TZ=IST-5:30
        clockcorr record -o x.mcap -- unshare --net sh -c 'bash -euo pipefail write.sh && touch done' >&2
        test -e done
        clockcorr merge --format json *.log lo.pcapng --grep 'step[0-9]|UDP'";
    let events = events_of(scratch.shell(script).exits(0));
    let truth = scratch.text("truth");
    for (step, line) in truth.lines().enumerate() {
        let (before, after) = line.split_once(' ').unwrap();
        let [before, after] = [before, after].map(|time| time.parse::<i128>().unwrap());
        let is_own = |text: &str| {
            text.contains(&format!("step{step}")) || text.contains(&format!("length {step} "))
        };
        let own: Vec<_> = events.iter().filter(|event| is_own(&event.text)).collect();
        assert_eq!(own.len(), 9, "{own:#?}");
        for event in own {
            assert!(
                (before - event.bound()..=after + event.bound()).contains(&event.time),
                "{line}: {event:?}"
            );
            assert_eq!(
                event.text.contains("PM step"),
                event.text.contains("HTTPError"),
                "{event:?}"
            );
        }
    }
    assert_eq!((truth.lines().count(), events.len()), (3, 27));

    // mergecap reads the copy. tcpdump reads the merge, whatever its snap lengths were, and finds mergecap's times.
    let script = "clockcorr retime lo.pcapng -r x.mcap --to mono -o mono.pcapng
        clockcorr retime mono.pcapng -r x.mcap --from mono --to realtime -o back.pcapng
        editcap -F pcap -s 100 -t 0.1 lo.pcapng later.pcap
        clockcorr merge lo.pcapng back.pcapng later.pcap -o ours.pcapng
        mergecap -w theirs.pcapng lo.pcapng back.pcapng later.pcap
        tcpdump -tt --nano -nx -r - <ours.pcapng >ours
        editcap -F nsecpcap theirs.pcapng - | tcpdump -tt --nano -nx -r - >theirs
        cmp ours theirs; grep -c UDP ours";
    assert_eq!(scratch.shell(script).exits(0), "9\n");
}
