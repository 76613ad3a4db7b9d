//! The body of a remote write: each series once, with its samples in the order of their times.
//!
//! Within one request, Prometheus silently drops a sample that is not later than the one before it.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
};

use amqp_source_codecs::event::{Event, Text, Timestamp};
use jiff::SignedDuration;
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint, encoded_len_varint, message},
};

use super::{
    names::{self, NAME_LABEL},
    samples,
    spacing::Spacing,
};
use crate::sink::{
    Batch,
    remote::{store::Encoded, text_reading},
};

/// Once Prometheus has a sample from the future, it refuses those of the present, in every series.
const MAX_AHEAD: SignedDuration = SignedDuration::from_mins(10);

/// Each sample of a histogram repeats its labels, so one event could make a request of any size.
const MAX_EVENT_BYTES: usize = 16 << 20;

/// The most that a sample takes in a request, and the most that the start of its series does.
const SAMPLE_BYTES: usize = 22;
const SERIES_BYTES: usize = 6;

/// The numbers of `WriteRequest.timeseries`, `TimeSeries.labels` and `TimeSeries.samples`.
const SERIES: u32 = 1;
const LABELS: u32 = 1;
const SAMPLES: u32 = 2;

#[derive(Clone, Copy, PartialEq, Message)]
struct Sample {
    /// It is always written, since prost would take -0 for the default.
    #[prost(double, required, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    milliseconds: i64,
}

#[derive(Default)]
struct Draft<'a> {
    /// The number of each series, by its encoded labels.
    series: HashMap<Vec<u8>, usize>,
    /// Each with the number of its series, and the index of its event.
    samples: Vec<(usize, usize, Sample)>,
    bytes: usize,
    /// These are kept from event to event only for their memory.
    name: String,
    labels: Vec<(Cow<'a, str>, Text)>,
    own_samples: Vec<samples::Sample>,
    key: Vec<u8>,
}

pub(super) fn encode(
    batches: &[Batch],
    default_namespace: &str,
    spacing: &Spacing,
    max_bytes: usize,
) -> Encoded {
    let (mut draft, mut refused, mut taken) = (Draft::default(), BTreeMap::new(), 0);
    let latest = (Timestamp::now() + MAX_AHEAD).as_millisecond();
    for event in batches.iter().flatten() {
        let before = draft.samples.len();
        if let Err(reason) = draft.add(event, taken, default_namespace, spacing, latest) {
            refused.insert(taken, reason);
        } else if before > 0 && draft.bytes > max_bytes {
            draft.samples.truncate(before);
            break;
        }
        taken += 1;
    }
    let body = draft.finish(&mut refused);
    let body = snap::raw::Encoder::new().compress_vec(&body).expect("a request is far below 4 GiB");
    Encoded { body, taken, refused: refused.into_iter().collect() }
}

impl<'a> Draft<'a> {
    fn add(
        &mut self,
        event: &'a Event,
        index: usize,
        namespace: &str,
        spacing: &Spacing,
        latest: i64,
    ) -> Result<(), String> {
        let metric = event.as_metric().ok_or_else(|| match event.decode_error() {
            Some(error) => format!("undecodable input: {error}"),
            None => format!("Prometheus takes only metrics, and not {}", event.signal()),
        })?;
        let bound_label = samples::of(metric, &mut self.own_samples)
            .map_err(|why| text_reading(event).unwrap_or(why))?;
        let milliseconds = spacing.millisecond_of(event);
        if milliseconds > latest {
            let time = event.timestamp();
            return Err(format!(
                "the point's time, {time}, is over {MAX_AHEAD:#} ahead of this machine's clock"
            ));
        }
        names::metric_name(metric, namespace, &mut self.name);
        names::labels(metric, bound_label, &mut self.labels);
        let (name_len, start) = (self.name.len(), self.bytes);
        for sample in &self.own_samples {
            self.name.replace_range(name_len.., sample.suffix);
            let bound = sample
                .bound
                .map(|it| if it == f64::INFINITY { "+Inf".into() } else { it.to_string() });
            let mut ours = [(NAME_LABEL, &*self.name)]
                .into_iter()
                .chain(bound.as_deref().map(|it| (bound_label, it)))
                .peekable();
            self.key.clear();
            for (name, value) in &self.labels {
                while let Some((earlier, value)) = ours.next_if(|(ours, _)| *ours < &**name) {
                    write_label(earlier, value, &mut self.key);
                }
                write_label(name, value, &mut self.key);
            }
            ours.for_each(|(name, value)| write_label(name, value, &mut self.key));
            let count = self.series.len();
            let series = self.series.get(&self.key).copied().unwrap_or_else(|| {
                self.bytes += SERIES_BYTES + self.key.len();
                *self.series.entry(self.key.clone()).or_insert(count)
            });
            self.samples.push((series, index, Sample { value: sample.value, milliseconds }));
            self.bytes += SAMPLE_BYTES;
            if self.bytes - start > MAX_EVENT_BYTES {
                return Err(format!("the point's series would take over {MAX_EVENT_BYTES} bytes"));
            }
        }
        Ok(())
    }

    fn finish(mut self, refused: &mut BTreeMap<usize, String>) -> Vec<u8> {
        let place = |(series, _, sample): &(usize, usize, Sample)| (*series, sample.milliseconds);
        self.samples.sort_unstable_by_key(|entry| (place(entry), entry.1));
        for same_time in self.samples.chunk_by(|a, b| place(a) == place(b)) {
            let value = |(.., sample): &(_, _, Sample)| sample.value.to_bits();
            for (_, event, _) in same_time.iter().filter(|it| value(it) != value(&same_time[0])) {
                refused
                    .insert(*event, "its series has another value in the same millisecond".into());
            }
        }
        self.samples.retain(|(_, event, _)| !refused.contains_key(event));
        self.samples.dedup_by_key(|entry| place(entry));

        let mut labels = vec![&[][..]; self.series.len()];
        self.series.iter().for_each(|(key, series)| labels[*series] = key);
        let mut out = Vec::with_capacity(self.bytes);
        for samples in self.samples.chunk_by(|a, b| a.0 == b.0) {
            let (labels, samples) =
                (labels[samples[0].0], samples.iter().map(|(.., sample)| sample));
            let samples_len: usize =
                samples.clone().map(|it| message::encoded_len(SAMPLES, it)).sum();
            write_header(SERIES, labels.len() + samples_len, &mut out);
            out.extend_from_slice(labels);
            samples.for_each(|sample| message::encode(SAMPLES, sample, &mut out));
        }
        out
    }
}

/// prost's own `Label` would need a copy of both texts.
fn write_label(name: &str, value: &str, out: &mut Vec<u8>) {
    let with_header = |text: &str| 1 + encoded_len_varint(text.len() as u64) + text.len();
    write_header(LABELS, with_header(name) + with_header(value), out);
    for (number, text) in [(1, name), (2, value)] {
        write_header(number, text.len(), out);
        out.extend_from_slice(text.as_bytes());
    }
}

fn write_header(number: u32, length: usize, out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(length as u64, out);
}
