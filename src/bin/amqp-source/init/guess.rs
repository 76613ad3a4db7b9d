//! Finds the formats that read a message, by trying them.

use std::collections::HashMap;

use amqp_source::{
    BodyDecoder, Bytes, SampledMessage, Source,
    config::SourceConfig,
    event::{Event, Metadata},
};
use regex::bytes::Regex;

pub const UNCOMPRESSED: &str = "none";

/// Those that may have no signature are tried last. zlib is not here, since `gzip` reads it too.
const COMPRESSIONS: [&str; 9] =
    [UNCOMPRESSED, "gzip", "zstd", "bzip2", "xz", "lz4", "snappy", "deflate", "brotli"];

pub const WHOLE: &str = "{method: bytes}";
const LINES: &str = "{method: newline_delimited}";
const NULS: &str = r#"{method: character_delimited, character_delimited: {delimiter: "\0"}}"#;
const COUNTED: &str = "{method: octet_counting}";
const LENGTHS: &str = "{method: length_delimited}";
const VARINTS: &str = "{method: varint_length_delimited}";
const CHUNKS: &str = "{method: chunked_gelf}";

const BINARY: &[&str] = &[WHOLE, LENGTHS, VARINTS];
const TEXT: &[&str] = &[WHOLE, LINES, NULS, COUNTED, LENGTHS, VARINTS];

const CHUNK_MAGIC: &[u8] = b"\x1e\x0f";

/// Each codec with its framings, and a pattern for its first frame. The codecs forgive much, so the
/// pattern keeps them from claiming plain text or plain JSON. Of two that fit, the first wins.
#[rustfmt::skip]
const CODECS: &[(&str, &[&str], &str)] = &[
    ("otlp", BINARY, r#"^\x0a|^\s*\{\s*"resource"#),
    ("zipkin", &[WHOLE], r#"(?s)^\s*\[.*"traceId""#),
    ("collectd", &[WHOLE], r#"^PUTVAL |(?s)^\s*\[.*"dsnames""#),
    ("gelf", &[WHOLE, LINES, NULS, CHUNKS], r#""short_message"\s*:"#),
    ("native_json", &[WHOLE, LINES], r#"^\[?\{"(log|metric|trace)":\{"#),
    ("json", TEXT, r"^(\xef\xbb\xbf)?\s*[\[{]"),
    ("syslog", TEXT, r"^<\d{1,3}>|^([A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d|\d{4}-\d\d-\d\dT\S+) [a-z\d][\w.-]* [\w./-]+(\[\d+\])?: "),
    ("influxdb", &[WHOLE], r"(?m)^\S+,\S+=.* \S+=|^\S+ \S+=.* \d{10,}\s*$"),
    ("graphite", &[WHOLE], r"^(\S+ )?\S+ \d{10}(\.\d+)?\s*(\n|$)"),
    ("prometheus", &[WHOLE], r#"(?m)^# (HELP|TYPE) |^\w+\{\w+=""#),
    ("avro", &[WHOLE], r"^Obj\x01"),
    ("native", BINARY, r"^[\x0a\x12\x1a]"),
    ("msgpack", BINARY, r"^[\x81-\x9f\xdc-\xdf]"),
    ("cbor", BINARY, r"^[\x81-\xbf\xd9]"),
];

/// How to read a message. `framing` is that section's YAML.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub compression: &'static str,
    pub framing: &'static str,
    pub codec: &'static str,
    /// Why the codec is only `bytes`, unless the frames are plain text.
    pub missing: Option<Missing>,
}

/// What it would take to decode a binary frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Missing {
    Registry,
    AvroSchema,
    ProtobufSchema,
    /// The body does not fit its own labels, or inflates past the limit.
    SoundBody,
    Unknown,
}

/// A message, with every format that reads it, the likeliest first. There is at least one.
pub struct Guess {
    pub message: SampledMessage,
    pub readings: Vec<Reading>,
    pub producer: Option<&'static str>,
}

pub struct Reading {
    pub format: Format,
    /// How many events it decodes.
    pub events: usize,
    pub frames: usize,
    /// Whether every frame was decoded, with no repair.
    pub is_exact: bool,
}

pub struct Guesser {
    patterns: Vec<Regex>,
    /// `None` for a format that this build lacks.
    decoders: HashMap<Format, Option<BodyDecoder>>,
}

impl Format {
    const AS_IT_IS: Self =
        Self { compression: UNCOMPRESSED, framing: WHOLE, codec: "bytes", missing: None };

    /// The codec's place in the order of preference.
    pub fn rank(&self) -> usize {
        CODECS.iter().position(|(codec, ..)| *codec == self.codec).unwrap_or(CODECS.len())
    }
}

impl Guesser {
    pub fn new() -> Self {
        let compile = |(.., pattern): &(_, _, &str)| Regex::new(&format!("(?-u){pattern}"));
        let patterns = CODECS.iter().map(|codec| compile(codec).expect("the patterns are valid"));
        Self { patterns: patterns.collect(), decoders: HashMap::new() }
    }

    pub fn guess(&mut self, message: SampledMessage) -> Guess {
        let readings = self.readings(&message);
        let events = self.decode(readings[0].format, &message);
        let producer = events.first().and_then(|event| event.as_log()?.likely_producer());
        Guess { message, readings, producer }
    }

    fn readings(&mut self, message: &SampledMessage) -> Vec<Reading> {
        let mut opaque =
            Reading::of_bytes(Format { missing: Some(Missing::SoundBody), ..Format::AS_IT_IS }, 0);
        let Some(as_sent) = self.frames(Format::AS_IT_IS, message) else { return vec![opaque] };
        for compression in COMPRESSIONS {
            let whole = Format { compression, ..Format::AS_IT_IS };
            let Some(body) = self.frames(whole, message) else { continue };
            // The body is unchanged if its own label has overruled this compression.
            let has_inflated = body != as_sent && !body[0].is_empty();
            if compression != UNCOMPRESSED && !has_inflated {
                continue;
            }
            if body[0].starts_with(CHUNK_MAGIC) {
                return vec![Reading::of_bytes(
                    Format { framing: CHUNKS, codec: "gelf", ..whole },
                    0,
                )];
            }
            let readings = self.try_codecs(whole, message);
            if !readings.is_empty() {
                return readings;
            }
            opaque = self.as_bytes(whole, message);
            if opaque.format.missing.is_none() || has_inflated {
                break;
            }
        }
        vec![opaque]
    }

    fn try_codecs(&mut self, whole: Format, message: &SampledMessage) -> Vec<Reading> {
        let (mut readings, mut cuts) = (Vec::new(), HashMap::new());
        for (row, &(codec, framings, _)) in CODECS.iter().enumerate() {
            let mut own = Vec::new();
            for &framing in framings {
                let cut = cuts
                    .entry(framing)
                    .or_insert_with(|| self.frames(Format { framing, ..whole }, message));
                if let Some(frames) =
                    cut.as_ref().filter(|frames| self.patterns[row].is_match(&frames[0]))
                {
                    let format = Format { framing, codec, ..whole };
                    own.extend(Reading::of(format, &self.decode(format, message), frames.len()));
                }
            }
            // A framing that gives fewer events has joined records that another keeps apart.
            let most = own.iter().map(|reading| reading.events).max();
            readings.extend(own.into_iter().filter(|reading| Some(reading.events) == most));
        }
        readings
    }

    /// The reading of a message that no codec reads: plain text, or else what it lacks.
    fn as_bytes(&mut self, whole: Format, message: &SampledMessage) -> Reading {
        let cuts = BINARY.iter().filter_map(|&framing| {
            let frames = self.frames(Format { framing, ..whole }, message)?;
            let missing = frames.iter().find_map(|frame| missing_for(frame, message.metadata()));
            Some(Reading::of_bytes(Format { framing, missing, ..whole }, frames.len()))
        });
        let best = cuts.min_by_key(|it| {
            (it.format.missing == Some(Missing::Unknown), it.format.missing.is_some())
        });
        best.expect("the whole body is a frame")
    }

    /// The frames that a format with the `bytes` codec cuts, if there are any and all are good.
    fn frames(&mut self, format: Format, message: &SampledMessage) -> Option<Vec<Bytes>> {
        let events = self.decode(format, message);
        let is_good =
            !events.is_empty() && events.iter().all(|event| event.decode_error().is_none());
        // One of AMQP 1.0's values has no frame.
        let text = |event: &Event| Some(event.as_log()?.get("message")?.to_text().into_bytes());
        let frame =
            |event: &Event| event.frame().cloned().or_else(|| text(event)).unwrap_or_default();
        is_good.then(|| events.iter().map(frame).collect())
    }

    fn decode(&mut self, format: Format, message: &SampledMessage) -> Vec<Event> {
        let decoder = self.decoders.entry(format).or_insert_with(|| {
            let Format { compression, framing, codec, .. } = format;
            let config = SourceConfig::from_yaml(&format!(
                "{{connection_string: 'amqp://localhost', compression: {compression}, framing: {framing}, decoding: {{codec: {codec}}}}}"
            ));
            Some(Source::new("guess", config.ok()?).ok()?.decoder())
        });
        decoder.as_mut().map(|decoder| decoder.decode_sampled(message)).unwrap_or_default()
    }
}

impl Reading {
    /// A format reads a message if it decodes most of it, since a batch may have a bad line.
    fn of(format: Format, events: &[Event], frames: usize) -> Option<Self> {
        let decoded = events.iter().filter(|event| event.decode_error().is_none()).count();
        let is_exact = decoded == events.len() && events.iter().all(|event| event.raw().is_none());
        (2 * decoded > events.len()).then_some(Self { format, events: decoded, frames, is_exact })
    }

    fn of_bytes(format: Format, frames: usize) -> Self {
        Self { format, events: frames, frames, is_exact: true }
    }
}

/// `None` for plain text.
fn missing_for(frame: &[u8], metadata: &Metadata) -> Option<Missing> {
    let is_shown = |c: char| !c.is_control() || "\t\r\n\x1b".contains(c);
    let media_type = metadata.media_type().unwrap_or_default().to_ascii_lowercase();
    Some(match frame {
        _ if metadata.headers.iter().any(|(name, _)| name.starts_with("apicurio.")) => {
            Missing::Registry
        }
        // Confluent's prefix is a zero byte, and a schema's id in four.
        [0, 0, _, _, _, _, ..] => Missing::Registry,
        [0xc3, 1, ..] => Missing::AvroSchema,
        _ if media_type.contains("avro") => Missing::AvroSchema,
        _ if media_type.contains("proto") => Missing::ProtobufSchema,
        _ if str::from_utf8(frame).is_ok_and(|text| text.chars().all(is_shown)) => return None,
        #[cfg(feature = "protobuf")]
        _ if <() as amqp_source::decoding::protobuf::prost::Message>::decode(frame).is_ok() => {
            Missing::ProtobufSchema
        }
        _ => Missing::Unknown,
    })
}
