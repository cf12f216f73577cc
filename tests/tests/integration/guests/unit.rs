//! The systemd unit, on the oldest kernel.

use clockcorr_tests::{
    guest::Guest,
    json::{assert_mentions, items},
};

use super::{IGB, STAMP_IN_C, UNTIL_SERVED, assert_stamps_in_c_hold};

#[test]
#[ignore = "needs root, guests, trace-processor, chronyd: cargo xtask test guests"]
fn on_linux_5_10_watch_makes_every_check_under_its_unit_until_the_package_is_removed() {
    let unit = include_str!("../../../../packaging/clockcorr-watch.service");
    let prerm = include_str!("../../../../packaging/prerm");
    // The first stage hands over to systemd, which runs /init again for the second.
    let scenario = format!(
        r#"if [ $$ = 1 ]; then
            for module in pps_core ptp dca i2c-algo-bit igb; do insmod /lib/$module.ko; done
            settle; mkdir /new; mount -t tmpfs -o mode=755 none /new; cp -a /bin /lib* /usr /init /scenario /new; cd /new
            mkdir -p etc/systemd/system etc/default var/lib var/tmp tmp usr/bin; cp bin/clockcorr usr/bin; echo ID=test >etc/os-release
            printf '[Manager]\nDefaultLimitMEMLOCK=64K\n' >etc/systemd/system.conf
            echo 'OPTIONS="--listen 127.0.0.1:9797 --ptp /dev/ptp0"' >etc/default/clockcorr-watch; cd etc/systemd/system
            cat >clockcorr-watch.service <<'END'
{unit}
END
            for target in sysinit basic shutdown; do printf '[Unit]\nDescription=empty\n' >$target.target; done
            printf '[Unit]\nWants=clockcorr-watch.service\n[Service]\nExecStart=/init\nStandardOutput=tty\n' >test.service
            exec switch_root /new /lib/systemd/systemd --unit=test.service --show-status=no --log-target=console --log-level=warning
        fi
        {UNTIL_SERVED}; served '"rate",status="pass"}} 1'; served '"ntp",status="pass"}} 1'
        cp /proc/$(pidof clockcorr)/status /proc/sys/kernel/perf_event_paranoid .; ulimit -l >locked
        stat -c %A /run/clockcorr /run/clockcorr/page >modes
        ln -s /run/clockcorr/page /tmp/page; {STAMP_IN_C}
        sh -s remove <<'END'
{prerm}
END
        pidof clockcorr >survivors
        keep evidence clockcorr report --format json /var/lib/clockcorr/*.mcap
        record plain -d 3s"#
    );
    let outputs = Guest::boot("x86-5.10", "", IGB, &scenario).finish();
    assert_mentions(
        &outputs.text("status"),
        &["Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t000000c400200004"],
    );
    assert!(!outputs.text("status").contains("Uid:\t0"));
    let facts = ["perf_event_paranoid", "locked", "survivors"].map(|name| outputs.text(name));
    assert_eq!(facts.each_ref().map(|fact| fact.trim()), ["3", "64", ""]);
    assert_eq!(outputs.text("modes"), "drwxr-xr-x\n-rw-r--r--\n");
    assert_stamps_in_c_hold(&outputs);

    let watched = outputs.ran("evidence").report();
    assert!(!watched.segments("ptp0").is_empty() && watched["capture"]["truncated"] == false);
    for report in [watched, outputs.report("plain")] {
        report.assert_healthy();
        report.assert_passed(&[
            "userpage",
            "kernel_conversion",
            "bpf_clock",
            "counter_glitch",
            "ntp",
        ]);
        assert_eq!(report["capture"]["counter_reader"], "probe_btf");
        assert!(!items(&report["kernel_log"]).is_empty() && !items(&report["cpus"]).is_empty());
    }
}
