//! What the fuzz targets share.

use std::{path::Path, sync::Arc};

use amqp_source_codecs::{
    decoding::{Decoder, Decoding, Events},
    encoding::{Encoder, Encoding, otlp},
    event::{Event, Signal},
};
use bytes::Bytes;
use serde::de::IgnoredAny;

/// A fuzz target for the codec with this `decoding` section.
#[macro_export]
macro_rules! codec_target {
    ($section:tt) => {
        static DECODER: std::sync::LazyLock<$crate::Shared> =
            std::sync::LazyLock::new(|| $crate::decoder(serde_json::json!($section)));
        libfuzzer_sys::fuzz_target!(|body: &[u8]| $crate::check(&**DECODER, body));
    };
}

pub type Shared = Arc<dyn Decoder>;

pub fn decoder(section: serde_json::Value) -> Shared {
    let decoding: Decoding = serde_json::from_value(section).unwrap();
    decoding.build(Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn check(decoder: &dyn Decoder, body: &[u8]) {
    let (body, mut decoded) = (Bytes::copy_from_slice(body), Vec::new());
    let mut events = Events::new(&mut decoded, Arc::default(), body.len());
    if let Err(error) = events.decode(decoder, body.clone()) {
        events.give_up(body, error);
    }
    check_output(decoded);
}

/// The events' fields can be read, and every encoding can write them.
pub fn check_output(mut decoded: Vec<Event>) {
    // A few bytes can mean a great many empty events, and the first are like the rest.
    decoded.truncate(100);
    for event in &decoded {
        assert!(event.to_object().get("source_type").is_some());
        for encoding in [Encoding::Json, Encoding::NativeJson] {
            let mut line = Vec::new();
            Encoder::new(encoding).encode(event, &mut line);
            let line = str::from_utf8(&line).expect("the output is UTF-8");
            assert_eq!(line.find('\n'), Some(line.len() - 1));
            serde_json::from_str::<IgnoredAny>(line).expect("the output is JSON");
        }
    }
    for signal in Signal::ALL {
        let events =
            Vec::from_iter(decoded.iter().filter(|event| otlp::signal_of(event) == signal));
        let request = otlp::encode_request(events.iter().copied(), &Default::default(), usize::MAX);
        assert_eq!(request.taken, events.len());
    }
}
