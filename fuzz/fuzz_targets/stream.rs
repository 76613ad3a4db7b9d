#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    amqp_source_fuzz::check_output(amqp_source::fuzzing::stream_chunk(input));
});
