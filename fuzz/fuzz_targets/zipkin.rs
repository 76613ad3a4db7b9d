#![no_main]

amqp_source_fuzz::codec_target!({"codec": "zipkin"});
