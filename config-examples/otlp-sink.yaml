# From the OpenTelemetry Collector's RabbitMQ exporter back to an OTLP receiver.
# Events that the receiver refuses go to a file, in place of the quarantine.
sources:
  rabbit:
    type: amqp
    connection_string: ${AMQP_URL:-amqp://localhost}
    queue: otlp
    decoding: {codec: otlp}
sinks:
  collector:
    type: otlp
    inputs: [rabbit]
    endpoint: ${OTLP_ENDPOINT:-http://localhost:4318}
    headers:
      Authorization: Bearer ${OTLP_TOKEN:-none}
    compression: gzip
  refused:
    type: file
    inputs: [rabbit.refused]
    path: out/refused.jsonl
