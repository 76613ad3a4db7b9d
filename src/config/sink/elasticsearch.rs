use std::collections::BTreeMap;

use amqp_source_codecs::event::FieldPath;
use schemars::JsonSchema;
use serde::Deserialize;

use super::remote::{Auth, BatchOptions, Compression, RequestOptions};
use crate::config::{Secret, TlsConfig};

/// The `elasticsearch` sink stores each event as a document in Elasticsearch or OpenSearch.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ElasticsearchOptions {
    /// The URLs of the cluster's nodes, such as `http://localhost:9200`. One is used until it fails.
    pub endpoints: Vec<Secret>,
    /// One such URL, in place of `endpoints`.
    pub endpoint: Option<Secret>,
    /// Whether documents go to an index or to a data stream. Default: `bulk`.
    pub mode: ElasticsearchMode,
    /// The index, for the mode `bulk`.
    pub bulk: BulkOptions,
    /// The data stream, whose name is `TYPE-DATASET-NAMESPACE`.
    pub data_stream: DataStreamOptions,
    /// The ingest pipeline that documents go through.
    pub pipeline: Option<String>,
    /// The field that holds a document's id. Default: an event from a stream gets an id of its own.
    pub id_key: Option<FieldPath>,
    /// Parameters for the URL of each request. Their values are never printed.
    pub query: BTreeMap<String, Secret>,
    /// How requests are compressed. Default: `none`.
    pub compression: Compression,
    /// How to log in.
    pub auth: Option<Auth>,
    /// The settings for `https`.
    pub tls: Option<TlsConfig>,
    /// How requests are sent.
    pub request: RequestOptions,
    /// How large a request may be.
    pub batch: BatchOptions,
}

/// Where documents go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ElasticsearchMode {
    /// To the index in `bulk`.
    #[default]
    #[serde(alias = "normal")]
    Bulk,
    /// To the data stream in `data_stream`.
    DataStream,
}

/// The index that documents go to.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BulkOptions {
    /// Its name. Patterns such as `%Y.%m.%d` stand for the event's time, in UTC. Default: `vector-%Y.%m.%d`.
    pub index: Option<String>,
    /// What becomes of a document whose id exists. Default: `index`.
    pub action: BulkAction,
}

/// What becomes of a document whose id exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BulkAction {
    /// It replaces the stored one.
    #[default]
    Index,
    /// The stored one stays, and the event counts as stored.
    Create,
}

/// The parts of a data stream's name.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DataStreamOptions {
    /// The first part. Default: `logs`.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// The second part. Default: `generic`.
    pub dataset: Option<String>,
    /// The third part. Default: `default`.
    pub namespace: Option<String>,
}
