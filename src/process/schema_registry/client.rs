//! A client for a registry's HTTP API.
//!
//! An answer makes a message undecodable only if it certainly comes from a registry that accepts
//! our login, so a wrong setting never drains a queue.

use std::{collections::HashSet, path::Path, time::Duration};

use amqp_source_codecs::decoding::schema_registry::{RegistryCodec, SchemaText};
use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, LengthLimitError, Limited};
use hyper::{
    HeaderMap, Request, StatusCode, Version,
    header::{ACCEPT, HeaderValue},
};
use hyper_util::client::legacy;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::timeout;
use url::Url;

use super::confluent::Confluent;
use crate::{
    BoxError,
    config::{ConfigError, SchemaRegistryOptions},
    http::{self, Connector, Secrets, UsedConnection},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MEDIA_TYPES: &str = "application/vnd.schemaregistry.v1+json, application/json, */*;q=0.1";

/// The limit on one answer, and on a schema together with all its references.
const MAX_BYTES: usize = 8 << 20;
const MAX_REFERENCES: usize = 256;

pub(super) struct Client {
    http: legacy::Client<Connector, Empty<Bytes>>,
    pub api: Box<dyn Api>,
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

/// The requests of one kind of registry. `None` means that it has no such schema.
#[async_trait]
pub(super) trait Api: Send + Sync {
    async fn by_id(&self, client: &Client, id: u64) -> Result<Option<Schema>, Failure>;

    async fn referenced(&self, client: &Client, to: &Reference) -> Result<Option<Schema>, Failure>;

    /// Whether the login is known to see schemas, so that it can believe that one is missing.
    async fn shows_schemas(&self, client: &Client) -> Result<bool, Failure>;
}

pub(super) struct Schema {
    pub text: String,
    /// `AVRO`, `PROTOBUF` or `JSON`, if the registry says.
    pub format: Option<String>,
    pub references: Vec<Reference>,
}

pub(super) struct Reference {
    /// What the schema that refers to it calls it.
    pub name: String,
    /// Only Apicurio has groups.
    pub group: String,
    pub subject: String,
    pub version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    error_code: u32,
    /// The exception, as Apicurio names it.
    name: String,
    #[serde(alias = "title")]
    message: String,
}

pub(super) struct Answer {
    pub status: StatusCode,
    /// `None` if it is over [`MAX_BYTES`].
    pub body: Option<Bytes>,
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
        let api: Box<dyn Api> = match options.apicurio() {
            Some(apicurio) => Box::new(apicurio),
            None => Box::new(Confluent::at(&url)),
        };
        Ok(Self { http: http::pool().build(connector), api, url, headers, secrets })
    }

    /// The schema with this ID, and those that it refers to.
    pub(super) async fn fetch(
        &self,
        id: u64,
        codec: &RegistryCodec,
    ) -> Result<SchemaText, Failure> {
        let schema = self
            .api
            .by_id(self, id)
            .await?
            .ok_or_else(|| Failure::Unknown("the registry does not know it".into()))?;
        let wanted = codec.schema_type();
        if let Some(found) = schema.format.filter(|found| !found.eq_ignore_ascii_case(wanted)) {
            let cause = format!("the schema's type is {found:.20}, and the codec reads {wanted}");
            return Err(Failure::Unusable(cause));
        }
        let mut pending = if codec.needs_references() { schema.references } else { Vec::new() };
        let mut whole = SchemaText { text: schema.text, references: Vec::new() };
        let (mut bytes, mut names) = (whole.text.len(), HashSet::new());
        let mut next = 0;
        // Breadth first, so that of two versions with one name, the nearer is used.
        while let Some(reference) = pending.get(next) {
            next += 1;
            if !names.insert(reference.name.clone()) {
                continue;
            }
            let Reference { subject, version, .. } = reference;
            let schema = self.api.referenced(self, reference).await?.ok_or_else(|| {
                Failure::Unknown(format!(
                    "it refers to version {version:.50} of `{subject:.200}`, which the registry does not know"
                ))
            })?;
            bytes += schema.text.len();
            whole.references.push((reference.name.clone(), schema.text));
            pending.extend(
                schema
                    .references
                    .into_iter()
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
        Ok(self.api.by_id(self, id).await?.is_some())
    }

    /// The registry's URL, without its secrets.
    pub(super) fn name(&self) -> String {
        http::printable(&self.url)
    }

    pub(super) async fn get(&self, url: &Url) -> Result<Answer, Failure> {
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

    pub(super) fn url_of(&self, segments: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    pub(super) fn failure(&self, answer: &Answer) -> Failure {
        let remedy = match answer.status.as_u16() {
            200..=299 => ", but not with a schema; check `schema_registry.url`",
            300..=399 => {
                "; redirects are not followed, so set `schema_registry.url` to the final URL"
            }
            401 | 403 => "; check the login in `schema_registry.url` or `schema_registry.headers`",
            408 | 429 | 500.. => "",
            _ => "; check that `schema_registry.url` is the base of the registry's API",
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
    /// Both APIs have their own marks for a missing schema, which a wrong path's 404 lacks.
    pub(super) fn is_not_found(&self) -> bool {
        const MISSING: [&str; 4] = ["Artifact", "Content", "Group", "Version"];
        let ErrorBody { error_code, name, .. } = self.error();
        let is_named =
            name.strip_suffix("NotFoundException").is_some_and(|it| MISSING.contains(&it));
        self.status == StatusCode::NOT_FOUND && ((40401..=40403).contains(&error_code) || is_named)
    }

    /// The JSON of a success.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(self.body.as_ref().filter(|_| self.status.is_success())?).ok()
    }

    fn error(&self) -> ErrorBody {
        self.body.as_ref().and_then(|body| serde_json::from_slice(body).ok()).unwrap_or_default()
    }
}

pub(super) fn too_large() -> Failure {
    Failure::Unusable(format!(
        "the schema has over {MAX_REFERENCES} references, or is over {MAX_BYTES} bytes with them"
    ))
}
