# Unit tests of the alert rules, for `promtool test rules`.
rule_files:
  - ../../packaging/clockcorr-alerts.yml
evaluation_interval: 1m
tests:
  - name: each alert fires on its fault, and not before
    interval: 1m
    input_series:
      - series: clockcorr_check_status{check="cpu_sync",status="fail"}
        values: 0x19 1x30
      - series: clockcorr_check_status{check="cpu_sync",status="pass"}
        values: 1x19 0x30
      - series: clockcorr_check_status{check="rate",status="warn"}
        values: 1x5 0x13 1x30
      - series: clockcorr_events_total{kind="counter_jump"}
        values: 0x29 1x20
      - series: clockcorr_events_total{kind="suspend"}
        values: 0+1x50
      - series: clockcorr_samples_total
        values: 0+1200x19 22800x30
      - series: clockcorr_recording_ok
        values: 1x19 0x30
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 19m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 40m
        exp_samples:
          - labels: ALERTS{alertname="ClockcorrCheckFailed",alertstate="firing",check="cpu_sync",severity="critical",status="fail"}
            value: 1
          - labels: ALERTS{alertname="ClockcorrCheckWarns",alertstate="firing",check="rate",severity="warning",status="warn"}
            value: 1
          - labels: ALERTS{alertname="ClockcorrDiscontinuity",alertstate="firing",kind="counter_jump",severity="warning"}
            value: 1
          - labels: ALERTS{alertname="ClockcorrNotSampling",alertstate="firing",severity="warning"}
            value: 1
          - labels: ALERTS{alertname="ClockcorrNotRecording",alertstate="firing",severity="warning"}
            value: 1
  - name: a wall clock that stays wrong is an alert of its own, and so is the pause behind it
    interval: 1m
    input_series:
      - series: clockcorr_check_status{check="wall_clock",status="warn"}
        values: 0x4 1x2 0x11 1x30
      - series: clockcorr_events_total{kind="vm_pause"}
        values: 0x19 1x30
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 19m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 27m
        exp_samples:
          - labels: ALERTS{alertname="ClockcorrWallClockWrong",alertstate="firing",check="wall_clock",severity="critical",status="warn"}
            value: 1
          - labels: ALERTS{alertname="ClockcorrDiscontinuity",alertstate="firing",kind="vm_pause",severity="warning"}
            value: 1
  - name: a watch that is gone is noticed, whether it was scraped or left a text file
    interval: 1m
    input_series:
      - series: clockcorr_last_update_timestamp_seconds{instance="running"}
        values: 0+60x60
      - series: clockcorr_last_update_timestamp_seconds{instance="scraped"}
        values: 0+60x19 stale
      - series: clockcorr_last_update_timestamp_seconds{instance="textfile"}
        values: 0+60x19 1140x40
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 19m
        exp_samples: []
      - expr: ALERTS{alertstate="firing"}
        eval_time: 40m
        exp_samples:
          - labels: ALERTS{alertname="ClockcorrGone",alertstate="firing",instance="scraped",severity="warning"}
            value: 1
          - labels: ALERTS{alertname="ClockcorrGone",alertstate="firing",instance="textfile",severity="warning"}
            value: 1
