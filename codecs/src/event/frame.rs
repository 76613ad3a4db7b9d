//! The frame that an event was decoded from, and who may see it.

use std::{collections::HashSet, fmt};

use bytes::Bytes;

use super::{Content, Event};

/// It is never printed, since it holds whatever a program has removed.
#[derive(Clone)]
pub(super) struct KeptFrame(pub Bytes);

impl Event {
    /// The exact bytes that the codec made this event from, whatever the codec. Events from one
    /// frame, such as the elements of a JSON array, each have all of it. No encoding writes it.
    ///
    /// A frame is cut from the body after that is decompressed, and a text codec's is converted to
    /// UTF-8 if the message declares another charset.
    ///
    /// It is `None` behind a VRL program, which may have removed something, and for an event that
    /// was not decoded, such as one that a host's transform made.
    pub fn frame(&self) -> Option<&Bytes> {
        self.frame_for_program().filter(|_| !self.is_behind_program)
    }

    /// The frame, which a later program may read even if a sink may not.
    pub(crate) fn frame_for_program(&self) -> Option<&Bytes> {
        match &self.content {
            Content::Deferred(deferred) => Some(&deferred.frame.bytes),
            Content::Decoded(_) => self.frame.as_ref().map(|frame| &frame.0),
        }
    }

    /// For the caller of a transform: takes `raw_base64` from each of the `kept` events that shares
    /// its frame with one that was `dropped`, since the frame holds that one too.
    pub fn hide_dropped<'a>(kept: &mut [Self], dropped: impl Iterator<Item = &'a Self>) {
        if kept.iter().all(|event| !event.has_notes()) {
            return;
        }
        let frame = |event: &Self| event.frame_for_program().map(|frame| frame.as_ptr());
        let dropped: HashSet<_> = dropped.map(frame).collect();
        for event in kept.iter_mut().filter(|event| event.raw().is_some()) {
            if dropped.contains(&frame(event)) {
                event.notes_mut().raw = None;
            }
        }
    }

    /// Calls `digest` with the event's frame, even behind a program, to tell events apart. The result
    /// is kept in `last`, so that the events of one frame share the work. It must not show the frame.
    pub fn digest_frame<D: Copy>(
        &self,
        last: &mut Option<(Bytes, D)>,
        digest: impl FnOnce(&[u8]) -> D,
    ) -> D {
        let frame = self.frame_for_program().cloned().unwrap_or_default();
        last.take_if(|(last, _)| !std::ptr::eq(&last[..], &frame[..]));
        last.get_or_insert_with(|| (frame.clone(), digest(&frame))).1
    }

    /// Gives `frame` to the events that a decoder has made from it.
    ///
    /// Most frames make one event, which takes the caller's reference, so no count changes.
    #[inline]
    pub(crate) fn share_frame(events: &mut [Self], frame: Bytes, is_behind_program: bool) {
        let Some((last, others)) = events.split_last_mut() else { return };
        for event in others {
            event.keep_frame(|| frame.clone(), is_behind_program);
        }
        last.keep_frame(|| frame, is_behind_program);
    }

    #[inline]
    fn keep_frame(&mut self, frame: impl FnOnce() -> Bytes, is_behind_program: bool) {
        self.is_behind_program = is_behind_program;
        if let Content::Decoded(_) = self.content {
            self.frame = Some(KeptFrame(frame()));
        }
    }
}

impl fmt::Debug for KeptFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}
