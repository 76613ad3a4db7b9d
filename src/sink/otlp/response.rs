//! Reads the body of a receiver's answer.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceResponse;
use prost::{DecodeError, Message};
use serde_json::Value;

/// What a receiver says about a request that it accepted. Full success has no count and no message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct PartialSuccess {
    /// How many records it rejected. It does not say which.
    pub rejected: u64,
    /// The reason for the rejections, or a warning if there were none.
    pub message: String,
}

impl PartialSuccess {
    /// Reads the body of a successful response. Some receivers answer in JSON whatever they were
    /// sent. Others answer with plain text, which counts as full success.
    pub(super) fn read(body: &[u8]) -> Self {
        match serde_json::from_slice(body) {
            Ok(json) => Self::from_json(&json),
            Err(_) => Self::decode(body).unwrap_or_default(),
        }
    }

    fn from_json(response: &Value) -> Self {
        let section = response.get("partialSuccess").or_else(|| response.get("partial_success"));
        let mut partial = Self::default();
        for (name, value) in section.and_then(Value::as_object).into_iter().flatten() {
            if name.starts_with("rejected") {
                let count = value.as_u64().or_else(|| value.as_str()?.parse().ok());
                partial.rejected = partial.rejected.max(count.unwrap_or_default());
            } else if name.starts_with("error") {
                partial.message = value.as_str().unwrap_or_default().into();
            }
        }
        partial
    }

    /// The responses for metrics and traces have the same fields as the one for logs.
    fn decode(body: &[u8]) -> Result<Self, DecodeError> {
        let partial = ExportLogsServiceResponse::decode(body)?.partial_success.unwrap_or_default();
        let rejected = partial.rejected_log_records.try_into().unwrap_or(0);
        Ok(Self { rejected, message: partial.error_message })
    }
}

/// The message of an error response, if its body is a binary `google.rpc.Status` that has one.
pub(super) fn status_message(body: &[u8]) -> Option<String> {
    let status = tonic_types::Status::decode(body).ok()?;
    Some(status.message).filter(|message| !message.is_empty())
}
