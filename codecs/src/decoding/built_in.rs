//! The built-in codecs. To add one, give it a folder and an entry here.

use super::declare::declare_codecs;
#[cfg(feature = "avro")]
use crate::avro::{AvroDecoder, AvroOptions};
#[cfg(feature = "protobuf")]
use crate::protobuf::{ProtobufDecoder, ProtobufOptions};
#[cfg(feature = "vrl")]
use crate::vrl::{VrlDecoder, VrlOptions};
use crate::{
    auto::AutoDecoder,
    cbor::CborDecoder,
    collectd::{CollectdDecoder, CollectdOptions},
    decoder::TextOptions,
    gelf::{GelfDecoder, GelfOptions},
    graphite::GraphiteDecoder,
    influxdb::{InfluxdbDecoder, InfluxdbOptions},
    json::JsonDecoder,
    msgpack::MsgpackDecoder,
    native::{NativeDecoder, NativeJsonDecoder},
    prometheus::PrometheusDecoder,
    syslog::{SyslogDecoder, SyslogOptions},
    text::BytesDecoder,
    zipkin::ZipkinDecoder,
};
#[cfg(feature = "otlp")]
use crate::{event::Signal, otlp::decode::OtlpDecoder};

declare_codecs! {
    |folder|

    /// The frame is the log's `message`.
    #[default]
    "bytes": Bytes => BytesDecoder,

    /// The codec that the message's `content_type` names, else `bytes`.
    "auto": Auto => AutoDecoder::default(),

    /// JSON objects, or arrays of them.
    "json": Json(options: TextOptions) => JsonDecoder::new(options.clone()),

    /// MessagePack maps, or arrays of them.
    "msgpack": Msgpack => MsgpackDecoder,

    /// CBOR maps, or arrays of them.
    "cbor": Cbor => CborDecoder,

    /// Syslog lines, in RFC 5424 or 3164.
    "syslog": Syslog(options: SyslogOptions) => SyslogDecoder::new(options)?,

    /// Graylog's format.
    "gelf": Gelf(options: GelfOptions) => GelfDecoder::new(options),

    /// InfluxDB's line protocol.
    "influxdb": Influxdb(options: InfluxdbOptions) => InfluxdbDecoder::new(options.clone()),

    /// Graphite's plain text, with tags.
    "graphite": Graphite(options: TextOptions) => GraphiteDecoder::new(options.clone()),

    /// collectd's JSON, or its `PUTVAL` commands.
    "collectd": Collectd(options: CollectdOptions) => CollectdDecoder::new(options, folder)?,

    /// Prometheus's text format, or OpenMetrics.
    "prometheus": Prometheus(options: TextOptions) => PrometheusDecoder::new(options.clone()),

    /// Zipkin's spans in JSON, version 2.
    "zipkin": Zipkin(options: TextOptions) => ZipkinDecoder::new(options.clone()),

    /// Vector's binary events.
    "native": Native => NativeDecoder,

    /// Vector's events in JSON.
    "native_json": NativeJson(options: TextOptions) => NativeJsonDecoder::new(options.clone()),

    /// Avro datums and container files.
    "avro" if "avro": Avro(options: AvroOptions) => AvroDecoder::new(options, folder)?,

    /// Protocol Buffers messages.
    "protobuf" if "protobuf": Protobuf(options: ProtobufOptions) => ProtobufDecoder::new(options, folder)?,

    /// OpenTelemetry's export requests.
    "otlp" if "otlp": Otlp {
        /// For `otlp`, the signals to accept, the likeliest first. Default: all three.
        signal_types: Vec<Signal>
    } => OtlpDecoder::new(signal_types.clone()),

    /// A VRL program.
    "vrl" if "vrl": Vrl(options: VrlOptions) => VrlDecoder::new(options, folder)?,
}
