//! Real tcpdump captures both ends of real traffic, in network namespaces of the test's own.

use clockcorr_tests::{
    run::Scratch,
    sim::traffic::{Distortion, packets_of},
};

/// It runs in the router's namespace. The client reaches the server directly by a veth pair, or through
/// a relay that delays and drops packets, and then NAT. `$1` says which.
const SCRIPT: &str = r#"
traffic="python3 $REPOSITORY/tests/readers/traffic.py"
trap 'kill $(jobs -p); wait' EXIT
await() { timeout 60 sh -c "until $1; do sleep 0.05; done"; }
unshare --net sleep 300 & client=$!
unshare --net sleep 300 & server=$!
for pid in $client $server; do await "test \$(readlink /proc/$pid/ns/net) != $(readlink /proc/self/ns/net)"; done
inside() { nsenter --net=/proc/$1/ns/net sh -ec "$2"; }
address() { echo "ip address add 192.0.2.$2/25 dev $1; ip address add fd00:$3/64 dev $1 nodad; ip link set $1 up"; }
if [ $1 = veth ]; then
    ip link add name near netns $client type veth peer name far netns $server
    inside $client "$(address near 1 1::1)"
else
    ip link add name onward type veth peer name far netns $server
    $traffic relay near back >relay & await 'test -s relay'
    ip link set near netns $client
    sh -ec "$(address onward 1 1::1); $(address back 130 2::2)"
    inside $client "$(address near 129 2::1); ip route add default dev near; ip -6 route add default dev near"
    echo 1 | tee /proc/sys/net/ipv4/ip_forward >/proc/sys/net/ipv6/conf/all/forwarding
    nft 'add table inet lab; add chain inet lab out { type nat hook postrouting priority 100; }
         add rule inet lab out oifname onward masquerade random'
fi
inside $server "$(address far 2 1::2)"
nsenter --net=/proc/$server/ns/net $traffic serve >served & await 'test -s served'
# With --immediate-mode, waking tcpdump would be part of each packet's delay. Without, it writes them within a second.
capture="tcpdump -Z root --nano -U -B 16384"
for run in 192.0.2.2:tcp 192.0.2.2:udp fd00:1::2:tcp fd00:1::2:udp; do
    nsenter --net=/proc/$client/ns/net $capture -s 96 -i near -w $run.client port 9000 2>$run.one & one=$!
    nsenter --net=/proc/$server/ns/net $capture -s 200 -i far -w $run.server port 9000 2>$run.other & other=$!
    await "grep -q listening $run.one && grep -q listening $run.other"
    timeout 120 nsenter --net=/proc/$client/ns/net $traffic ${run##*:} ${run%:*}
    sleep 2.1; kill -INT $one $other; wait $one $other
done
"#;

/// Returns the greatest median bound of all runs, once each has been distorted and lined up again. `most_unbounded` gives
/// how many of so many packets may get no bound.
fn widest_median(network: &str, most_unbounded: fn(usize) -> usize) -> i128 {
    let scratch = Scratch::default();
    scratch.write("lab.sh", SCRIPT);
    scratch
        .shell(&format!(
            "unshare --net bash -euo pipefail lab.sh {network}"
        ))
        .exits(0);
    let mut widest_ns = 0;
    for run in [
        "192.0.2.2:tcp",
        "192.0.2.2:udp",
        "fd00:1::2:tcp",
        "fd00:1::2:udp",
    ] {
        let mut captures = ["client", "server"].map(|end| scratch.read(&format!("{run}.{end}")));
        for distorted in [1, 1, 0, 0] {
            let most = most_unbounded(packets_of(&captures[1]).len());
            widest_ns = widest_ns.max(Distortion::ALL.median_bound(&captures, distorted, most));
            captures.reverse();
        }
    }
    println!("the widest median bound on {network} is {widest_ns} ns");
    widest_ns
}

#[test]
#[ignore = "needs root, python, packet-tools: cargo xtask test live"]
fn packets_on_plain_veth_come_back_within_twenty_microseconds() {
    // A few packets can lie beyond the first match or the last.
    assert!(widest_median("veth", |_| 8) < 20_000);
}

#[test]
#[ignore = "needs root, python, packet-tools, nftables: cargo xtask test live"]
fn packets_come_back_within_their_bounds_through_delay_loss_and_nat() {
    // If the other clock steps during a long reply, whose segments all go one way, those may get no bound.
    let median_ns = widest_median("relay", |packets| packets / 20);
    // No bound can be under half the round trip.
    assert!((2_000_000..20_000_000).contains(&median_ns));
}
