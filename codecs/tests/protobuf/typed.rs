use amqp_source_codecs::protobuf::ProstDecoder;
use prost::Message;

use crate::support::{self, error};

#[derive(Clone, PartialEq, Message)]
struct Order {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(message, optional, boxed, tag = "2")]
    replaces: Option<Box<Order>>,
}

/// The id 7, and a field 3 that `Order` does not know.
const FRAME: &[u8] = b"\x08\x07\x18\x01";

#[test]
fn the_host_gets_its_message_and_other_sinks_the_exact_frame() {
    let [event] = support::events(&ProstDecoder::<Order>::new(), FRAME).try_into().unwrap();
    assert_eq!(event.clone().downcast_ref(), Some(&Order { id: 7, replaces: None }));
    assert_eq!(event.downcast_ref::<String>(), None);
    assert!(support::line(&event).starts_with(r#"{"message":"CAcYAQ==","#));
}

#[test]
fn changing_the_fields_drops_the_message() {
    let [mut event] = support::events(&ProstDecoder::<Order>::new(), FRAME).try_into().unwrap();
    event.as_log_mut().unwrap().remove("message").unwrap();
    assert_eq!(event.downcast_ref::<Order>(), None);
}

#[test]
fn a_message_counts_against_the_memory_of_its_delivery() {
    let decoder = |expansion| ProstDecoder::<Order>::new().with_expansion(expansion);
    let footprint = |expansion| support::events(&decoder(expansion), FRAME)[0].footprint();
    assert_eq!(footprint(100) - footprint(0), 100 * FRAME.len());
    assert!(error(&decoder(usize::MAX), FRAME).contains("would grow past"));
}

#[test]
fn a_frame_that_is_damaged_long_or_deep_is_kept_as_undecodable() {
    let decoder = ProstDecoder::<Order>::new();
    assert!(error(&decoder, b"\x08").contains("invalid protobuf"));
    let deep = (0..150).fold(Order::default(), |old, id| Order { id, replaces: Some(old.into()) });
    assert!(error(&decoder, deep.encode_to_vec()).contains("recursion limit"));
    assert!(error(&decoder.with_max_frame_bytes(3), FRAME).contains("over 3 bytes"));
}
