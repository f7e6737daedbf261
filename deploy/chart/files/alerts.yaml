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
      - alert: UsherAdmittedWithoutNodes
        expr: max(usher_oldest_admitted_without_pods_ready_age_seconds{job="usher"}) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A job was admitted {{ $value | humanizeDuration }} ago, and its pods are still not ready.
          description: Its machines may never have come. Run `usher explain` on it. A step that is Ready when Placed waits for nodes before it admits.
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
      - alert: UsherFault
        expr: usher_faults{job="usher"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Worker {{ $labels.pod }} has a lasting fault in {{ $labels.topic }}.
          description: Its log has the cause, under the message "fault". Run `usher doctor` in its pod.
      # The others say nothing when there is no worker to report them.
      - alert: UsherDown
        expr: absent(up{job="usher"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No usher worker can be scraped.
          description: If none is running, no Workload behind its checks is admitted, and no backoff ends.
