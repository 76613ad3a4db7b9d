# Reads a super stream over RabbitMQ's stream protocol. Processes that run this file share its
# partitions, and the broker keeps their positions.
sources:
  orders:
    type: amqp
    protocol: stream
    connection_string: ${STREAM_URL:-rabbitmq-stream://localhost}
    queue: orders
    stream: {super_stream: true, group: archiver}
    decoding: {codec: json}
sinks:
  out: {type: stdout, inputs: [orders]}
