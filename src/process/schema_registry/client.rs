//! A client for Confluent's HTTP API.
//!
//! An answer makes a message undecodable only if it certainly comes from a registry that accepts
//! our login, so a wrong setting never drains a queue.

use std::{collections::HashSet, path::Path, time::Duration};

use amqp_source_codecs::decoding::schema_registry::{RegistryCodec, SchemaText};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::{
    HeaderMap, Request, StatusCode, Version,
    header::{ACCEPT, HeaderValue},
};
use hyper_util::client::legacy;
use serde::Deserialize;
use tokio::time::timeout;
use url::Url;

use crate::{
    BoxError,
    config::{ConfigError, SchemaRegistryOptions},
    http::{self, Connector, Secrets, UsedConnection},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MEDIA_TYPES: &str = "application/vnd.schemaregistry.v1+json, application/json";

/// The limit on one answer, and on a schema together with all its references.
const MAX_BYTES: usize = 8 << 20;
const MAX_REFERENCES: usize = 256;

pub(super) struct Client {
    http: legacy::Client<Connector, Empty<Bytes>>,
    url: Url,
    headers: HeaderMap,
    secrets: Secrets,
}

/// Why there is no schema. Each cause is safe to log.
#[derive(Clone)]
pub(super) enum Failure {
    /// The registry does not have it, but may one day.
    Unknown(String),
    /// The registry has the schema, but it can never be used.
    Unusable(String),
    /// The registry is down or busy.
    Unavailable(String),
    /// Either the registry is failing, or only this ID is.
    Doubtful(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Schema {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    error_code: u32,
    message: String,
}

struct Answer {
    status: StatusCode,
    /// `None` if it is over [`MAX_BYTES`].
    body: Option<Bytes>,
}

impl Client {
    pub(super) fn new(options: &SchemaRegistryOptions, folder: &Path) -> Result<Self, ConfigError> {
        let url = http::parse_url(options.url.reveal(), "http://localhost:8081")
            .map_err(|fault| ConfigError::new("url", fault))?;
        let uri = http::uri(&url).map_err(|error| ConfigError::new("url", error))?;
        let mut headers = http::headers(&options.headers, &url, "url")?;
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static(MEDIA_TYPES));
        let connector =
            Connector::new(&[("url", &uri)], options.tls.as_ref(), Version::HTTP_11, folder)?;
        let secrets = Secrets::of(&url, &headers);
        Ok(Self { http: http::pool().build(connector), url, headers, secrets })
    }

    /// The schema with this ID, and those that it refers to.
    pub(super) async fn fetch(
        &self,
        id: u64,
        codec: &RegistryCodec,
    ) -> Result<SchemaText, Failure> {
        let schema = self
            .by_id(id)
            .await?
            .ok_or_else(|| Failure::Unknown("the registry does not know it".into()))?;
        let wanted = codec.schema_type();
        // Confluent's API gives no type for an Avro schema.
        let is_record = |json: serde_json::Value| json["type"] == "record";
        let implied =
            || serde_json::from_str(&schema.schema).is_ok_and(is_record).then(|| "AVRO".into());
        if let Some(found) =
            schema.schema_type.or_else(implied).filter(|found| !found.eq_ignore_ascii_case(wanted))
        {
            let cause = format!("the schema's type is {found:.20}, and the codec reads {wanted}");
            return Err(Failure::Unusable(cause));
        }
        let mut pending =
            schema.references.filter(|_| codec.needs_references()).unwrap_or_default();
        let mut whole = SchemaText { text: schema.schema, references: Vec::new() };
        let (mut bytes, mut names) = (whole.text.len(), HashSet::new());
        let mut next = 0;
        // Breadth first, so that of two versions with one name, the nearer is used.
        while let Some(reference) = pending.get(next) {
            next += 1;
            if !names.insert(reference.name.clone()) {
                continue;
            }
            let schema = self.referenced(reference).await?;
            bytes += schema.schema.len();
            whole.references.push((reference.name.clone(), schema.schema));
            pending.extend(
                schema
                    .references
                    .into_iter()
                    .flatten()
                    .filter(|it| !names.contains(&it.name))
                    .take(MAX_REFERENCES + 1),
            );
            if names.len() > MAX_REFERENCES || bytes > MAX_BYTES {
                return Err(too_large());
            }
        }
        Ok(whole)
    }

    /// Whether the registry has a schema with this ID.
    pub(super) async fn has(&self, id: u64) -> Result<bool, Failure> {
        Ok(self.by_id(id).await?.is_some())
    }

    /// The registry's URL, without its secrets.
    pub(super) fn name(&self) -> String {
        http::printable(&self.url)
    }

    async fn by_id(&self, id: u64) -> Result<Option<Schema>, Failure> {
        self.schema(self.url_of(&["schemas", "ids", &id.to_string()])).await
    }

    async fn referenced(&self, reference: &Reference) -> Result<Schema, Failure> {
        let Reference { subject, version, .. } = reference;
        let version = if *version < 0 { "latest".into() } else { version.to_string() };
        let mut url = self.url_of(&["subjects", subject, "versions", &version]);
        if let Some(schema) = self.schema(url.clone()).await? {
            return Ok(schema);
        }
        // A version that was deleted softly still serves the schemas that refer to it.
        url.query_pairs_mut().append_pair("deleted", "true");
        self.schema(url).await?.ok_or_else(|| {
            Failure::Unknown(format!(
                "it refers to version {version} of `{subject:.200}`, which the registry does not know"
            ))
        })
    }

    /// `None` if the registry has no such schema.
    async fn schema(&self, url: Url) -> Result<Option<Schema>, Failure> {
        let mut answer = self.get(&url).await?;
        // Some registries refuse an ID with no error code, just as a proxy or a wrong URL would.
        if answer.is_refusal() && !answer.is_not_found() && self.is_registry().await? {
            answer = self.get(&url).await?;
            if answer.is_refusal() {
                return Ok(None);
            }
        }
        match &answer.body {
            _ if answer.is_not_found() => Ok(None),
            _ if !answer.status.is_success() => Err(self.failure(&answer)),
            Some(body) => serde_json::from_slice(body).map(Some).map_err(|_| self.failure(&answer)),
            None if self.is_registry().await? => Err(too_large()),
            None => Err(self.failure(&answer)),
        }
    }

    async fn is_registry(&self) -> Result<bool, Failure> {
        let Answer { status, body } = self.get(&self.url_of(&["schemas", "types"])).await?;
        let types: Vec<String> =
            serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
        Ok(status.is_success() && types.iter().any(|name| name == "AVRO"))
    }

    async fn get(&self, url: &Url) -> Result<Answer, Failure> {
        let connection = UsedConnection::new();
        let answer = timeout(REQUEST_TIMEOUT, self.exchange(url, &connection)).await;
        if !matches!(&answer, Ok(Ok(it)) if it.status.is_success() || it.is_not_found()) {
            connection.retire();
        }
        let cannot_reach = |cause| format!("cannot reach {}: {cause}", self.name());
        match answer {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error)) => {
                // The pool's own error only wraps its cause, so it is left out.
                let causes = http::causes(&error)
                    .filter(|it| !it.is::<legacy::Error>() || it.source().is_none());
                let text = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
                let kind = if http::never_connected(&error) {
                    Failure::Unavailable
                } else {
                    Failure::Doubtful
                };
                Err(kind(cannot_reach(self.secrets.hide_in(&text))))
            }
            Err(_) => {
                Err(Failure::Doubtful(cannot_reach(format!("no answer in {REQUEST_TIMEOUT:?}"))))
            }
        }
    }

    async fn exchange(&self, url: &Url, connection: &UsedConnection) -> Result<Answer, BoxError> {
        let mut request = Request::get(http::uri(url)?).body(Empty::new())?;
        request.headers_mut().clone_from(&self.headers);
        *request.extensions_mut() = connection.extensions();
        let (head, body) = self.http.request(request).await?.into_parts();
        let body = match Limited::new(body, MAX_BYTES).collect().await {
            Ok(body) => Some(body.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => None,
            Err(error) => return Err(error),
        };
        Ok(Answer { status: head.status, body })
    }

    fn url_of(&self, segments: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    fn failure(&self, answer: &Answer) -> Failure {
        let remedy = match answer.status.as_u16() {
            200..=299 => ", but not with a schema; check `schema_registry.url`",
            300..=399 => {
                "; redirects are not followed, so set `schema_registry.url` to the final URL"
            }
            401 | 403 => "; check the login in `schema_registry.url` or `schema_registry.headers`",
            408 | 429 | 500.. => "",
            _ => "; check that `schema_registry.url` is the base of Confluent's API",
        };
        let said = match self.secrets.hide_in(&answer.error().message) {
            message if message.is_empty() => message,
            message => format!(" ({message})"),
        };
        let kind = match answer.status.as_u16() {
            429 | 503 => Failure::Unavailable,
            _ => Failure::Doubtful,
        };
        kind(format!("{} answered {}{said}{remedy}", self.name(), answer.status))
    }
}

impl Failure {
    pub(super) fn into_cause(self) -> String {
        let (Self::Unknown(cause)
        | Self::Unusable(cause)
        | Self::Unavailable(cause)
        | Self::Doubtful(cause)) = self;
        cause
    }
}

impl Answer {
    fn error(&self) -> ErrorBody {
        self.body.as_ref().and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default()
    }

    /// Whether the status is about what was asked for, and not about the login or the server.
    fn is_refusal(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 404 | 422)
    }

    /// The API has its own codes for a missing subject, version or schema. A wrong path gets 404.
    fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && (40401..=40403).contains(&self.error().error_code)
    }
}

fn too_large() -> Failure {
    Failure::Unusable(format!(
        "the schema has over {MAX_REFERENCES} references, or is over {MAX_BYTES} bytes with them"
    ))
}
