//! Requests that are only checked and counted, and leave as the bytes that came.

use amqp_source_codecs::{
    decoding::{Events, otlp::OtlpDecoder},
    encoding::otlp::{RecordOptions, encode_request},
    event::{Data, Event},
};
use prost::Message;

use crate::{
    otlp_export::{from_otlp, receive},
    otlp_samples as samples, sized, support,
};

fn body(events: &[Event]) -> Vec<u8> {
    encode_request(events, &RecordOptions::default(), usize::MAX).body
}

fn data(events: &[Event]) -> Vec<Data> {
    events.iter().map(|event| event.data().clone()).collect()
}

/// A decoder whose events were just read, and that therefore decodes at once.
fn eager_decoder() -> OtlpDecoder {
    let decoder = OtlpDecoder::default();
    support::events(&decoder, samples::logs().encode_to_vec())[0].data();
    decoder
}

#[test]
fn requests_join_by_concatenation_with_the_fields_of_later_versions() {
    for sample in samples::all() {
        let sample = [sample, sized(99, "new")].concat();
        let events = [from_otlp(&sample), from_otlp(&sample)].concat();
        assert_eq!(body(&events), sample.repeat(2));
    }
}

#[test]
fn any_part_of_a_request_keeps_its_resources_scopes_and_metrics() {
    for sample in samples::all() {
        let events = from_otlp(&sample);
        for (start, end) in
            (0..events.len()).flat_map(|a| (a + 1..=events.len()).map(move |b| (a, b)))
        {
            let part = &events[start..end];
            assert_eq!(
                receive(part),
                receive(&support::events(&eager_decoder(), &sample)[start..end])
            );
        }
    }
}

#[test]
fn a_request_that_is_too_large_is_cut_between_records() {
    let sample = samples::metrics().encode_to_vec().repeat(20);
    let (events, limit) = (from_otlp(&sample), sample.len() / 7);
    let (mut rest, mut arrived) = (&events[..], Vec::new());
    while !rest.is_empty() {
        let request = encode_request(rest, &RecordOptions::default(), limit);
        assert!(request.body.len() <= limit);
        arrived.extend(from_otlp(request.body));
        rest = &rest[request.taken..];
    }
    assert_eq!(format!("{:?}", data(&arrived)), format!("{:?}", data(&events)));
}

#[test]
fn a_damaged_request_gives_the_same_events_whether_or_not_decoding_is_put_off() {
    let (mut rng, mut unchanged) = (fastrand::Rng::with_seed(11), 0);
    for sample in samples::all().iter().cycle().take(1200) {
        let mut sample = sample.clone();
        for _ in 0..rng.usize(1..3) {
            let (at, from) = (rng.usize(..sample.len()), rng.usize(..sample.len()));
            sample[at] = if rng.bool() { sample[from] } else { rng.u8(..) };
        }
        let events = from_otlp(&sample);
        if !events.is_empty() && body(&events) == sample {
            unchanged += 1;
        }
        let lines = |events: &[Event]| Vec::from_iter(events.iter().map(support::line));
        assert_eq!(lines(&events), lines(&support::events(&eager_decoder(), &sample)));
    }
    assert!(unchanged > 100, "only {unchanged} went unchanged");
}

#[test]
fn the_frames_of_one_message_cannot_put_off_more_than_its_limit() {
    let empty_attributes = sized(6, "").repeat(10_000);
    let record = [sized(5, sized(1, "m")), empty_attributes].concat();
    let frame = bytes::Bytes::from(sized(1, sized(2, sized(2, record))));
    let (decoder, mut list) = (OtlpDecoder::default(), Vec::new());
    let mut events = Events::new(&mut list, support::metadata().into(), frame.len() * 40);
    (0..40).for_each(|_| events.decode(&decoder, frame.clone()).unwrap());
    let is_unchanged = |event: &&Event| body(std::slice::from_ref(event)) == frame;
    assert!((1..=21).contains(&list.iter().filter(is_unchanged).count()));
}
