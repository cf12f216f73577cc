#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process. It runs /scenario, then prints the files in /out to the console.

/bin/busybox --install -s /bin
export PATH=/bin LD_LIBRARY_PATH=/lib
mkdir -p /proc /sys /dev /out /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
cd /out || exit
export CLOCKSOURCE=/sys/devices/system/clocksource/clocksource0

# Waits for the TSC's calibration to be refined, which takes a few seconds from boot. From then on
# the console shows only the kernel's errors, since printing is slow.
settle() {
    while grep -q tsc-early "$CLOCKSOURCE/current_clocksource" "$CLOCKSOURCE/available_clocksource"; do sleep 0.1; done
    dmesg -n 4
    echo "@settled"
}

# keep NAME COMMAND...: keeps a command's output and exit status.
keep() {
    local name="$1"
    shift
    echo "running $name"
    "$@" >"$name.stdout" 2>"$name.stderr"
    echo "$?" >"$name.status"
}

# record NAME ARGUMENTS...
record() {
    local name="$1"
    shift
    keep "$name" clockcorr record --backend ebpf --format json -o "$name.mcap" "$@"
}

# during NAME SCRIPT ARGUMENTS...: records from two seconds before SCRIPT until two seconds after.
during() {
    local name="$1" script="$2"
    shift 2
    record "$name" "$@" -- sh -ec "sleep 2; $script; sleep 2"
}

# A scenario that hangs says where, shortly before the host gives up on it.
(
    (
        sleep 330
        ps -o pid,ppid,stat,args | sed '/ \[.*\]$/d' >/dev/console
    ) &
)

# shellcheck source=/dev/null
. /scenario

dmesg -n 1
for file in *; do
    echo "@file $file"
    xxd -p -c 120 "$file"
done
echo "@done"
exec sleep 1000
