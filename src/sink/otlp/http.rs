//! What an OTLP receiver's answer over HTTP means.

use amqp_source_codecs::event::Signal;

use super::{
    answer::Answer,
    response::{PartialSuccess, status_message},
};
use crate::sink::{
    Failure,
    remote::{Endpoint, Fault, Reply},
};

pub(super) const TRY_GRPC: &str =
    "if this port is for gRPC, as 4317 usually is, set `protocol: grpc`";

pub(super) fn read(reply: &Reply, endpoint: &Endpoint, signal: Signal) -> Answer {
    let doubtful = |reason| Answer::Failed(Failure::Retry(reason).into());
    if reply.media_type().starts_with("application/grpc") {
        return doubtful(format!(
            "{} answered {} in gRPC; set `protocol: grpc`",
            endpoint.name, reply.status
        ));
    }
    let status = (!reply.status.is_success()).then(|| status_message(&reply.body)).flatten();
    let answered = || reply.describe(endpoint, status.as_deref());
    match (reply.check(endpoint, status.as_deref()), reply.status.as_u16()) {
        (Ok(()), _) => Answer::Accepted(PartialSuccess::read(&reply.body)),
        (Err(Fault { failure: Failure::Refuse(reason), .. }), 400 | 422) if status.is_some() => {
            Answer::Invalid(reason)
        }
        (_, 404 | 405 | 501) => Answer::NotFound(format!(
            "{}; check `{}`, and that the receiver takes {signal}",
            answered(),
            endpoint.key
        )),
        (_, 415) => doubtful(format!(
            "{}; check `compression`, and that the receiver takes Protocol Buffers; {TRY_GRPC}",
            answered()
        )),
        (Err(fault), _) => Answer::Failed(fault),
    }
}
