# Prometheus alert rules for the metrics of `ramspan metrics`. List this file under rule_files.
groups:
  - name: ramspan
    rules:
      - alert: RamspanDataLost
        expr: ramspan_volume_lost_bytes > 0
        labels: {severity: critical}
        annotations:
          summary: "Volume {{ $labels.volume }} has lost {{ $value | humanize1024 }}B. Restart what used it."

      - alert: RamspanVolumeStalled
        expr: ramspan_volume_health{health="stalled"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Reads of volume {{ $labels.volume }} wait for a donor or its client. See ramspan status."

      - alert: RamspanVolumeDegraded
        expr: ramspan_volume_health{health="degraded"} == 1
        # Longer than the default pause around a donor's reboot.
        for: 25m
        labels: {severity: warning}
        annotations:
          summary: "Volume {{ $labels.volume }} is short of copies. See ramspan status."

      - alert: RamspanVolumeLacksRoom
        expr: ramspan_volume_missing_bytes + ramspan_volume_stuck_bytes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Volume {{ $labels.volume }} needs {{ $value | humanize1024 }}B more on its donors. Use ramspan add."

      - alert: RamspanVolumeNearlyFull
        expr: ramspan_volume_used_bytes / ramspan_volume_size_bytes > 0.9 and ramspan_volume_swap == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Swap on volume {{ $labels.volume }} is over 90% written. Use ramspan grow."

      - alert: RamspanWritesFail
        expr: increase(ramspan_volume_failed_writes_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Writes to volume {{ $labels.volume }} found no donor. See ramspan status."

      - alert: RamspanBadCopies
        expr: increase(ramspan_volume_bad_copies_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A donor of volume {{ $labels.volume }} returned damaged pages. Run ramspan scrub."

      - alert: RamspanDonorUnreachable
        expr: ramspan_volume_donor_state{state="down"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Volume {{ $labels.volume }} cannot reach {{ $labels.donor }}. Run ramspan doctor."

      - alert: RamspanDonorDown
        expr: ramspan_donor_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Donor {{ $labels.donor }} has died or does not answer. See its journal."

      - alert: RamspanDonorHasOrphans
        expr: ramspan_donor_orphans > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "Donor {{ $labels.donor }} keeps slabs for absent clients. See ramspan donor reclaim."

      # A host whose swap is stalled may be unable to write its metrics.
      - alert: RamspanMetricsStale
        expr: time() - ramspan_collected_timestamp_seconds > 120
        labels: {severity: warning}
        annotations:
          summary: "ramspan's metrics are old. Check the host, and ramspan-metrics.timer."
