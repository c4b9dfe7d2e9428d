# For `aconn stat --listen`. The manual's page on operations says what to do about each.
groups:
  - name: aeron-connector
    rules:
      - alert: AconnDriverDown
        expr: aconn_driver_up == 0
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: "The media driver on {{ $labels.instance }} is down"
      # The second half is for a handle that is closed as soon as it fails. See AconnMessagesLost for how it works.
      - alert: AconnHandleFailed
        expr: >-
          (aconn_source_problem{reason="failed"} == 1 or aconn_sink_problem{reason="failed"} == 1)
          or on (instance) (
            aconn_driver_handle_failures_total > 0
            unless aconn_driver_handle_failures_total == last_over_time(aconn_driver_handle_failures_total[1h] offset 5m)
          )
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ if $labels.name }}{{ $labels.name }} has failed. /healthz on {{ $labels.instance }} gives the cause
            {{- else }}A handle on {{ $labels.instance }} has failed, and is gone. Its host's log gives the cause{{ end }}
      - alert: AconnHandleReconnecting
        expr: aconn_source_problem{reason="reconnecting"} == 1 or aconn_sink_problem{reason=~"reconnecting|unresponsive"} == 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} is not working with its media driver"
      - alert: AconnSourceCutOff
        expr: aconn_source_problem{reason="cut_off"} == 1
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: "No Archive answers {{ $labels.name }}"
      - alert: AconnSourceNotPolled
        expr: aconn_source_problem{reason="not_polled"} == 1
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} is not being polled"
      - alert: AconnSinkNotRecording
        expr: aconn_sink_problem{reason="not_recording"} == 1
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.name }} is not being recorded, and refuses offers"
      # increase() needs two scrapes of a handle, so a series that is new and not 0 counts too. A reconnect gives a handle
      # a new client_id, and that is no new loss. Where no handle shows a loss, the driver's totals have it all the same.
      - alert: AconnMessagesLost
        expr: >-
          (
            increase(aconn_source_gap_total[5m]) > 0 or increase(aconn_source_skipped_total[5m]) > 0
            or increase(aconn_sink_dropped_total[5m]) > 0 or increase(aconn_sink_unconfirmed_bytes_total[5m]) > 0
            or (
              (aconn_source_gap_total > 0 or aconn_source_skipped_total > 0)
              unless ignoring (client_id) last_over_time(aconn_source_gap_total[1h] offset 5m)
            )
            or (
              (aconn_sink_dropped_total > 0 or aconn_sink_unconfirmed_bytes_total > 0)
              unless ignoring (client_id) last_over_time(aconn_sink_dropped_total[1h] offset 5m)
            )
          )
          or on (instance) (
            aconn_driver_handle_losses_total > 0
            unless aconn_driver_handle_losses_total == last_over_time(aconn_driver_handle_losses_total[1h] offset 5m)
          )
        labels:
          severity: critical
        annotations:
          summary: '{{ or $labels.name "A handle" }} on {{ $labels.instance }} has dropped or missed messages'
      - alert: AconnArchiveDown
        expr: aconn_sink_archive_up == 0 or aconn_source_archive_up == 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} is without its Archive {{ $labels.archive }}"
      - alert: AconnSourceLagging
        expr: aconn_source_lag_seconds > 30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} is {{ $value | humanizeDuration }} behind"
      - alert: AconnCountersLow
        expr: aconn_driver_free_counters / aconn_driver_counters < 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The media driver on {{ $labels.instance }} is running out of counters"
      - alert: AconnSharedMemoryLow
        expr: aconn_driver_free_shared_memory_bytes < 16 * 1024 * 1024
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The media driver on {{ $labels.instance }} has no room for another stream"
      # The rules on watchers leave the pid out, so that one which keeps being restarted does not reset them.
      - alert: AconnWatcherStuck
        expr: max without (pid, reason) (aconn_watcher_problem{reason=~"stuck|unresponsive"}) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "aconn {{ $labels.command }} on {{ $labels.instance }} is stuck or stopped: {{ $labels.name }}"
      # A dead process's counters go after 10 s, so this compares with the last day.
      - alert: AconnWatcherGone
        expr: >-
          group without (pid) (last_over_time(aconn_watcher_last_round_age_seconds[1d]))
          unless group without (pid) (aconn_watcher_last_round_age_seconds)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "aconn {{ $labels.command }} no longer runs on {{ $labels.instance }}: {{ $labels.name }}"
      - alert: AconnWatcherFailing
        expr: max without (pid, reason) (aconn_watcher_problem{reason="failing"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "aconn {{ $labels.command }} on {{ $labels.instance }} keeps failing. aconn stat gives the cause"
      - alert: AconnStandbyBehind
        expr: max without (pid) (aconn_replicate_last_level_age_seconds) > 300
        labels:
          severity: warning
        annotations:
          summary: "The standby of {{ $labels.name }} has not been level for {{ $value | humanizeDuration }}"
      - alert: AconnPurgeHeldBack
        expr: max without (pid) (aconn_purge_held_bytes) > 1024 * 1024 * 1024
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize1024 }}B of {{ $labels.name }} are over the limit, and kept for {{ $labels.by }}"
      - alert: AconnArchiveDiskLow
        expr: aconn_archive_free_disk_bytes < 1024 * 1024 * 1024 or predict_linear(aconn_archive_free_disk_bytes[1h], 4 * 3600) < 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The disk of {{ $labels.directory }} on {{ $labels.instance }} is nearly full, or will be within four hours"
  # For `aconn stat --sequencer-dir DIR --listen`. A member that is down fires AconnDriverDown, and one whose disk fills
  # fires AconnArchiveDiskLow. The manual's page on running a sequencer has the rest.
  - name: aeron-connector-sequencer
    rules:
      - alert: AconnSequencerNoMajority
        expr: sum without (peer) (aconn_sequencer_peer_serving) * 2 < count without (peer) (aconn_sequencer_peer_serving)
        for: 15s
        labels:
          severity: critical
        annotations:
          summary: "Member {{ $labels.member }} on {{ $labels.instance }} sees no majority, so sinks may be refused"
      - alert: AconnSequencerMemberOut
        expr: aconn_sequencer_peer_serving == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Member {{ $labels.peer }} neither leads nor follows, so the loss of another would stop the sequencer"
      - alert: AconnSequencerMemberLagging
        expr: aconn_sequencer_peer_lag_bytes > 64 * 1024 * 1024
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Member {{ $labels.peer }} lacks {{ $value | humanize1024 }}B of the log"
      - alert: AconnSequencerElections
        expr: increase(aconn_sequencer_elections_total[15m]) > 4
        labels:
          severity: warning
        annotations:
          summary: "Member {{ $labels.member }} on {{ $labels.instance }} keeps losing its leader"
      - alert: AconnSequencerSessionsLow
        expr: aconn_sequencer_sessions > 225
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The sequencer has {{ $value }} sinks, and refuses any beyond 250"
      - alert: AconnSequencerPurgeHeldBack
        expr: aconn_sequencer_held_bytes > 1024 * 1024 * 1024
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanize1024 }}B on {{ $labels.instance }} are over the limit, and kept for a member or a checkpoint"
