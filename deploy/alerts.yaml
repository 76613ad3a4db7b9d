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
        expr: amqp_source_quarantine_messages > 0
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} has {{ $value }} messages in its quarantine.

      # The lag is unknown while the broker is out of reach, so that needs an alert of its own.
      - alert: AmqpSourceNotReady
        expr: amqp_source_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Source {{ $labels.source }} is not consuming. /readyz says why.

      # A process that is gone has no metrics, so none of the alerts above fires for it.
      - alert: AmqpSourceGone
        expr: >-
          count by (job, instance) (last_over_time(amqp_source_ready[1d])) and on (job, instance) up == 0
          or count by (job) (last_over_time(amqp_source_ready[1d])) unless on (job) up
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An amqp-source process of the job {{ $labels.job }} is gone.
