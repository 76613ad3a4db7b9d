# Prometheus alerts. List this file under `rule_files`, and scrape the status port.
groups:
  - name: amqp-source
    rules:
      # Set the threshold to a few minutes of your own traffic.
      - alert: AmqpSourceLagging
        expr: amqp_source_lag_messages > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} is {{ $value }} messages behind.

      - alert: AmqpSourceSinkPaused
        expr: amqp_source_sink_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Sink {{ $labels.sink }} is failing. /status has its last error.

      # A source also pauses for a failing sink, which the alert above reports.
      - alert: AmqpSourceRegistryFailing
        expr: amqp_source_paused == 1 unless on (instance) amqp_source_sink_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Source {{ $labels.source }} is waiting for its schema registry. /status has the error.

      - alert: AmqpSourceQuarantined
        expr: increase(amqp_source_quarantined_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} has put messages in its quarantine in the last hour.

      # The lag is unknown while the broker is out of reach, so that needs an alert of its own.
      - alert: AmqpSourceNotReady
        expr: amqp_source_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Source {{ $labels.source }} is not consuming. /readyz says why.
