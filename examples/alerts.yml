# Suggested alerts for Prometheus. They expect brokers and adapters to be scraped by a job named tidings.
groups:
  - name: tidings
    rules:
      - alert: TidingsDown
        expr: up{job="tidings"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} does not answer" }
      - alert: TidingsNotReady
        expr: tidings_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} is not ready; `tidings health` says why" }
      - alert: TidingsDiskFilling
        expr: >-
          tidings_disk_free_bytes / tidings_disk_size_bytes < 0.1
          or predict_linear(tidings_disk_free_bytes[6h], 12 * 3600) < 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} exits when its disk is full; add room or set --retain-size" }
      - alert: TidingsSlowSyncs
        expr: histogram_quantile(0.99, rate(tidings_log_sync_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Publishers wait for the disk of {{ $labels.instance }}" }
      - alert: TidingsDamage
        expr: increase(tidings_damaged_reads_total[1h]) > 0
        labels: { severity: critical }
        annotations: { summary: "Events on the disk of {{ $labels.instance }} fail their checksums" }
      - alert: TidingsGaps
        expr: increase(tidings_gaps_total[1h]) > 0
        labels: { severity: warning }
        annotations: { summary: "A subscriber needed events that are {{ $labels.cause }}" }
      - alert: TidingsConnectionsRunningOut
        expr: tidings_connections / tidings_connections_limit > 0.8 or tidings_streams / tidings_streams_limit > 0.8
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is near its limit of connections or subscriptions" }
      - alert: TidingsRefusing
        expr: rate(tidings_refused_requests_total{code="unavailable"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} keeps refusing requests as unavailable" }
      - alert: TidingsPeerDown
        expr: tidings_peer_up == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not hear broker {{ $labels.peer }}" }
      - alert: TidingsJournalStuck
        expr: tidings_journal_up == 0 or tidings_journal_lag_seconds > 5
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "Writes at {{ $labels.instance }} wait for RabbitMQ" }
      - alert: TidingsOutboxBacklog
        expr: tidings_outbox_backlog_seconds > 60
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Events wait in {{ $labels.database }}; run `tidings doctor`" }
      - alert: TidingsOutboxUnknown
        expr: tidings_outbox_up == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.database }} does not give its status" }
      # A database that has moved is still listed at its earlier homes, so any one broker will do.
      - alert: TidingsSourceDisconnected
        expr: max by (source) (tidings_source_connected) == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Source {{ $labels.source }} is connected to no broker" }
      - alert: TidingsSubscriptionStopped
        expr: tidings_subscription_state{state=~"stopped|unavailable"} == 1
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Subscription {{ $labels.subscription }} is {{ $labels.state }}; see its last_error" }
      - alert: TidingsSubscriptionLagging
        expr: tidings_subscription_lag_seconds > 300
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Subscription {{ $labels.subscription }} is {{ $value | humanizeDuration }} behind" }
      - alert: TidingsDeadLetters
        expr: tidings_subscription_dead_letters > 0 or tidings_source_dead_letters > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.subscription }}{{ $labels.source }} has {{ $value }} dead letters" }
      - alert: TidingsViewStopped
        expr: tidings_view_state{state=~"stopped|unavailable"} == 1
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.view }} is {{ $labels.state }}; see its last_error" }
      - alert: TidingsViewLagging
        expr: tidings_view_lag_seconds > 300
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.view }} is {{ $value | humanizeDuration }} behind" }
