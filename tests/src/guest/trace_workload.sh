#!/bin/sh
# Runs ./workload under every tracer at once, and leaves their traces in this folder. It needs
# mounts and a network of its own: a guest's, or those of `unshare --mount --net`.
set -eu

ip link set lo up
[ -d /sys/kernel/tracing/instances ] || mount -t tracefs tracefs /sys/kernel/tracing
instances=/sys/kernel/tracing/instances/clockcorr-test-$$
trap 'rmdir "$instances"-*' EXIT

sendto=44
filter="id == $sendto && comm == \"workload\""
for clock in local mono x86-tsc; do
    mkdir "$instances-$clock"
    echo "$clock" >"$instances-$clock/trace_clock"
    echo "$filter" >"$instances-$clock/events/raw_syscalls/sys_enter/filter"
    echo 1 >"$instances-$clock/events/raw_syscalls/sys_enter/enable"
done

tcpdump -Z root -i lo -c 40 --immediate-mode -w packets.pcap udp 2>tcpdump.log &
tcpdump=$!
until grep -qs listening tcpdump.log; do
    kill -0 "$tcpdump"
    sleep 0.1
done

cat >traced.sh <<END
exec perf record -q -N -B -T -e raw_syscalls:sys_enter --filter '$filter' -o perf.data -- \\
    strace -ttt -qq -e trace=sendto -o strace.txt ./workload counter.log
END
bpftrace -q -o bpftrace.txt -c '/bin/sh traced.sh' \
    -e "tracepoint:raw_syscalls:sys_enter /args->id == $sendto && comm == \"workload\"/ {
        printf(\"%llu sendto\\n\", nsecs);
    }"
wait "$tcpdump"

for clock in local mono x86-tsc; do
    cat "$instances-$clock/trace" >"ftrace-$clock.txt"
done
