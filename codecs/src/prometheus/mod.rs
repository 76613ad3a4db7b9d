//! The `prometheus` codec: Prometheus's text format, and OpenMetrics.
//!
//! The reader is our own, since the crates for it skip a bad line or fail the whole text.

mod family;
mod sample;

use std::mem;

use bytes::Bytes;
use family::Family;
use sample::Sample;

use crate::{
    decoder::{DecodeError, Decoder, Events, TextOptions, lines::for_each_line},
    event::{Metadata, Signal},
};

/// The `prometheus` codec: each sample is a metric, and so are all those of a histogram or summary.
#[derive(Clone, Debug, Default)]
pub struct PrometheusDecoder {
    options: TextOptions,
}

impl PrometheusDecoder {
    /// A decoder with these options.
    pub fn new(options: TextOptions) -> Self {
        Self { options }
    }
}

impl Decoder for PrometheusDecoder {
    fn decode(&self, frame: Bytes, events: &mut Events) -> Result<(), DecodeError> {
        let (mut family, mut has_exemplars, before) =
            (Family::default(), false, events.checkpoint());
        events.with_text(frame.clone(), self.options.lossy, |text, events| {
            for_each_line("Prometheus text", &text, events, |line, events| {
                let Some(comment) = line.text.strip_prefix('#') else {
                    let sample = Sample::read(line, events)?;
                    has_exemplars |= sample.has_exemplar;
                    if !family.has(&sample) {
                        mem::take(&mut family).finish(events)?;
                    }
                    return family.add(sample, events);
                };
                let (keyword, rest) =
                    comment.trim_ascii_start().split_once([' ', '\t']).unwrap_or_default();
                if !matches!(keyword, "TYPE" | "HELP" | "UNIT") {
                    return Ok(());
                }
                let (name, rest) = sample::name(line, rest.trim_ascii_start())?;
                if name != family.name {
                    mem::replace(&mut family, Family::named(name)).finish(events)?;
                }
                family.describe(keyword, line.share(rest));
                Ok(())
            })?;
            family.finish(events)
        })?;
        if has_exemplars {
            events.attach_raw(before, &frame);
        }
        Ok(())
    }

    fn signals(&self) -> &[Signal] {
        &[Signal::Metrics]
    }

    fn reads_text(&self, _: &Metadata) -> bool {
        true
    }
}
