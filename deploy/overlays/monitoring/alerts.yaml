apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: usher
spec:
  groups:
    - name: usher
      rules:
        - alert: UsherWorkloadWaitingTooLong
          expr: max(usher_oldest_waiting_workload_age_seconds{job="usher"}) > 3600
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A Workload has held quota for {{ $value | humanizeDuration }} without machines.
            description: Find it with `usher list -A`, and run `usher explain` on it. A plan's timeout ends such waits.
        - alert: UsherWatchStale
          expr: usher_watch_healthy{job="usher"} == 0 or usher_watch_silence_seconds{job="usher"} > 120
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: Worker {{ $labels.pod }} cannot watch {{ $labels.resource }}.
            description: Healthy peers take its shards; with none, admissions have stopped. Its log has the cause.
        - alert: UsherWorkerBlind
          expr: usher_worker_state{job="usher", state="blind"} == 1
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: Worker {{ $labels.pod }} cannot reach NATS.
            description: It still admits, but failover is slower and no history is kept. Run `usher doctor` in its pod.
        # The others say nothing when there is no worker to report them.
        - alert: UsherDown
          expr: absent(up{job="usher"} == 1)
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: No usher worker can be scraped.
            description: If none is running, no Workload behind its checks is admitted, and no backoff ends.
