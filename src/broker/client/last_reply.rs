//! Keeps the reply with which a broker last closed a channel or the connection.
//!
//! lapin discards a reply whose code is not in the specification, such as Qpid's 542. A lasting
//! refusal would then look like a lost connection, and be tried again for ever.

use std::sync::{Arc, Mutex};

use amq_protocol::{
    frame::{AMQPFrame, parse_frame},
    protocol::{AMQPClass, AMQPErrorKind, channel, connection},
};

/// A frame's type, channel and payload size.
const HEADER_BYTES: usize = 7;

/// A close has two numbers, a short string and a method's id, so any larger frame is skipped.
const MAX_CLOSE_BYTES: usize = 300;

/// The code and the text.
#[derive(Clone, Default)]
pub(super) struct LastReply(Arc<Mutex<Option<(u16, String)>>>);

impl LastReply {
    /// The reply, if lapin does not know its code.
    pub(super) fn take(&self) -> Option<(u16, String)> {
        self.0.lock().ok()?.take()
    }

    /// Returns a function that must be given every byte from the broker, starting at a frame
    /// boundary.
    pub(super) fn watcher(self) -> impl FnMut(&[u8]) {
        let (mut frame, mut to_skip) = (Vec::new(), 0);
        move |mut bytes| {
            while !bytes.is_empty() {
                let skipped = bytes.len().min(to_skip);
                (bytes, to_skip) = (&bytes[skipped..], to_skip - skipped);
                let wanted = frame_size(&frame).unwrap_or(HEADER_BYTES) - frame.len();
                let (part, rest) = bytes.split_at(wanted.min(bytes.len()));
                frame.extend_from_slice(part);
                bytes = rest;
                match frame_size(&frame) {
                    Some(size) if size > MAX_CLOSE_BYTES => to_skip = size - frame.len(),
                    Some(size) if size == frame.len() => self.read(&frame),
                    _ => continue,
                }
                frame.clear();
            }
        }
    }

    fn read(&self, frame: &[u8]) {
        let Ok((_, AMQPFrame::Method(_, method))) = parse_frame(frame) else { return };
        let (code, text) = match method {
            AMQPClass::Connection(connection::AMQPMethod::Close(close)) => {
                (close.reply_code, close.reply_text)
            }
            AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                (close.reply_code, close.reply_text)
            }
            _ => return,
        };
        if let Ok(mut last) = self.0.lock() {
            *last = AMQPErrorKind::from_id(code).is_none().then(|| (code, text.to_string()));
        }
    }
}

/// The size with the header and the end byte, once the header has come.
fn frame_size(frame: &[u8]) -> Option<usize> {
    let [_, _, _, size @ ..] = *frame.first_chunk::<HEADER_BYTES>()?;
    Some((u32::from_be_bytes(size) as usize).saturating_add(HEADER_BYTES + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
        [&[kind, 0, 0][..], &(payload.len() as u32).to_be_bytes(), payload, &[0xce]].concat()
    }

    #[test]
    fn an_unknown_code_is_found_however_the_bytes_arrive_and_never_inside_a_body() {
        let close = |code: u16| {
            frame(1, &[&[0, 10, 0, 50][..], &code.to_be_bytes(), b"\x02no\0\0\0\0"].concat())
        };
        let sent =
            [frame(8, b""), frame(3, &[0; 999]), close(542), frame(3, &close(409).repeat(20))];
        for size in [1, 5, 7, 64, 10_000] {
            let last = LastReply::default();
            sent.concat().chunks(size).for_each(last.clone().watcher());
            assert_eq!(last.take(), Some((542, "no".into())));
        }
    }
}
