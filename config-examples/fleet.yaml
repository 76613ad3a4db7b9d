# Many kinds of producer on one queue. The first rule that matches a message says how to read it.
sources:
  fleet:
    type: amqp
    connection_string: ${AMQP_URL:-amqp://localhost}
    queue: fleet
    formats:
      - topic_match: syslog.#
        framing: {method: newline_delimited}
        decoding: {codec: syslog}
      - topic_match: telegraf.#
        decoding: {codec: influxdb}
      - content_type: application/x-gelf
        decoding: {codec: gelf}
      - header: {device: sensor}
        decoding: {codec: cbor}
      - topic_match: fluent.#
        decoding: {codec: msgpack}
    # Every other message is read as its content type says, or else as text.
    decoding: {codec: auto}
sinks:
  out: {type: stdout, inputs: [fleet]}
