//! Reads what a receiver answers.

use crate::{
    decoder::DecodeError,
    protobuf_wire::{
        Reader,
        Wire::{Sized, Varint},
    },
};

/// What a receiver says about a request that it accepted only in part, or with a warning.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartialSuccess {
    /// How many records it rejected. It does not say which.
    pub rejected: u64,
    /// Why; or, if it rejected none, a warning.
    pub message: String,
}

/// Reads the binary body of a successful response, of any signal. `None` is full success.
pub fn partial_success(body: &[u8]) -> Result<Option<PartialSuccess>, DecodeError> {
    let (mut response, mut partial) = (Reader::new(body), PartialSuccess::default());
    while let Some(field) = response.field()? {
        let (1, Sized(mut message)) = field else { continue };
        while let Some(field) = message.field()? {
            match field {
                (1, Varint(count)) => {
                    partial.rejected = count.cast_signed().try_into().unwrap_or(0)
                }
                (2, Sized(text)) => partial.message = String::from_utf8_lossy(text.bytes()).into(),
                _ => {}
            }
        }
    }
    Ok(Some(partial).filter(|partial| *partial != PartialSuccess::default()))
}

/// The message of an error response, if its body is a binary `google.rpc.Status` that has one.
pub fn status_message(body: &[u8]) -> Option<String> {
    let (mut status, mut message) = (Reader::new(body), None);
    while let Some(field) = status.field().ok()? {
        match field {
            (1, Varint(_)) | (3, Sized(_)) => {}
            (2, Sized(text)) => message = Some(str::from_utf8(text.bytes()).ok()?),
            _ => return None,
        }
    }
    message.filter(|text| !text.is_empty()).map(String::from)
}
