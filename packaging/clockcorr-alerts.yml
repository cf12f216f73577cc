groups:
  - name: clockcorr
    rules:
      - alert: ClockcorrCheckFailed
        expr: clockcorr_check_status{status="fail"} == 1
        labels:
          severity: critical
        annotations:
          summary: "Check {{ $labels.check }} failed; the log of clockcorr watch names the cause and the recording"
      - alert: ClockcorrCheckWarns
        expr: clockcorr_check_status{status="warn"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Check {{ $labels.check }} keeps warning"
      # A time daemon gets five minutes to correct it.
      - alert: ClockcorrWallClockWrong
        expr: clockcorr_check_status{check="wall_clock",status=~"warn|fail"} == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The wall clock is wrong; clockcorr_wall_clock_offset_seconds says by how much"
      - alert: ClockcorrDiscontinuity
        expr: increase(clockcorr_events_total{kind=~"counter_jump|clocksource|step|vm_pause|vm_restore"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "There was an event of kind {{ $labels.kind }}"
      - alert: ClockcorrNotSampling
        expr: increase(clockcorr_samples_total[5m]) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "clockcorr watch gets no samples"
      - alert: ClockcorrNotRecording
        expr: clockcorr_recording_ok == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "clockcorr watch cannot write its recordings"
      # The first half is a text file that is no longer renewed, the second a target that is down.
      - alert: ClockcorrGone
        expr: >
          time() - clockcorr_last_update_timestamp_seconds > 300
          or (last_over_time(clockcorr_last_update_timestamp_seconds[1d])
          unless clockcorr_last_update_timestamp_seconds) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "clockcorr watch was running within the last day, and is gone"
