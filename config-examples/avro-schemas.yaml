# Avro with more than one schema: an old version read in a new shape, and types across files.
sources:
  orders:
    type: amqp
    connection_string: ${AMQP_URL:-amqp://localhost}
    queue: orders
    decoding:
      codec: avro
      avro:
        schema_file: schemas/order.avsc # what the producer writes
        reader_schema_file: schemas/order-v2.avsc # what the events look like
  shipments:
    type: amqp
    connection_string: ${AMQP_URL:-amqp://localhost}
    queue: shipments
    decoding:
      codec: avro
      avro:
        schema_file: schemas/shipment.avsc
        schema_files: [schemas/order.avsc] # defines shop.v1.Order, which a shipment holds
sinks:
  out: {type: stdout, inputs: [orders, shipments]}
