# Avro from Confluent's serializers. Each message is read with the schema that it was written with.
sources:
  orders:
    type: amqp
    connection_string: ${AMQP_URL:-amqp://localhost}
    queue: orders
    decoding:
      codec: avro
      schema_registry:
        url: ${SCHEMA_REGISTRY_URL:-http://localhost:8081}
      avro:
        reader_schema_file: schemas/order-v2.avsc # Optional: one shape for every version.
sinks:
  out: {type: stdout, inputs: [orders]}
