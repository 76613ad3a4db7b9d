# promtool test rules deploy/alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'amqp_source_lag_messages{source="behind"}', values: 5000+0x20}
      - {series: 'amqp_source_lag_messages{source="burst"}', values: 9000 4000 0+0x18}
      - {series: 'amqp_source_lag_messages{source="unknown"}', values: NaN+0x20}
      - {series: 'amqp_source_sink_paused{sink="dead"}', values: 1+0x20}
      - {series: 'amqp_source_sink_paused{sink="brief"}', values: 0+0x12 1+0x7}
      - {series: 'amqp_source_paused{source="behind"}', values: 1+0x20}
      - {series: 'amqp_source_paused{instance="b", source="avro"}', values: 1+0x20}
      - {series: 'amqp_source_quarantined_total{source="poisoned"}', values: 0+0x10 1+0x9}
      - {series: 'amqp_source_quarantined_total{source="long ago"}', values: 7+0x20}
      - {series: 'amqp_source_ready{source="cut off"}', values: 0+0x20}
      - {series: 'amqp_source_ready{source="behind"}', values: 1+0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: AmqpSourceLagging
        exp_alerts:
          - exp_labels: {severity: warning, source: behind}
            exp_annotations: {summary: Source behind is 5000 messages behind.}
      - eval_time: 15m
        alertname: AmqpSourceSinkPaused
        exp_alerts:
          - exp_labels: {severity: critical, sink: dead}
            exp_annotations: {summary: Sink dead is failing. /status has its last error.}
      - eval_time: 15m
        alertname: AmqpSourceRegistryFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: b, source: avro}
            exp_annotations: {summary: Source avro is waiting for its schema registry. /status has the error.}
      - eval_time: 15m
        alertname: AmqpSourceQuarantined
        exp_alerts:
          - exp_labels: {severity: warning, source: poisoned}
            exp_annotations: {summary: Source poisoned has put messages in its quarantine in the last hour.}
      - eval_time: 15m
        alertname: AmqpSourceNotReady
        exp_alerts:
          - exp_labels: {severity: critical, source: cut off}
            exp_annotations: {summary: Source cut off is not consuming. /readyz says why.}
