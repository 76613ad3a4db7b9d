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
      - {series: 'amqp_source_quarantine_messages{source="poisoned"}', values: 7+0x20}
      - {series: 'amqp_source_quarantine_messages{source="replayed"}', values: 7+0x10 0+0x9}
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
            exp_annotations: {summary: Source poisoned has 7 messages in its quarantine.}
      - eval_time: 15m
        alertname: AmqpSourceNotReady
        exp_alerts:
          - exp_labels: {severity: critical, source: cut off}
            exp_annotations: {summary: Source cut off is not consuming. /readyz says why.}
  - interval: 1m
    input_series:
      - {series: 'amqp_source_ready{job="static", instance="dead"}', values: 1 1 stale}
      - {series: 'up{job="static", instance="dead"}', values: 1 1 0+0x18}
      - {series: 'amqp_source_ready{job="removed", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="removed", instance="a"}', values: 1 1 stale}
      - {series: 'amqp_source_ready{job="rolled", instance="old"}', values: 1 1 stale}
      - {series: 'amqp_source_ready{job="rolled", instance="new"}', values: 1+0x20}
      - {series: 'up{job="rolled", instance="new"}', values: 1+0x20}
      - {series: 'up{job="another program", instance="b"}', values: 0+0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: AmqpSourceGone
        exp_alerts:
          - exp_labels: {severity: critical, job: static, instance: dead}
            exp_annotations: {summary: An amqp-source process of the job static is gone.}
          - exp_labels: {severity: critical, job: removed}
            exp_annotations: {summary: An amqp-source process of the job removed is gone.}
