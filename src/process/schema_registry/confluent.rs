//! Confluent's API, which Karapace, Redpanda and Apicurio's `ccompat` also serve.

use async_trait::async_trait;
use serde::Deserialize;
use url::Url;

use super::client::{Answer, Api, Client, Failure, Reference, Schema, too_large};

pub(super) struct Confluent {
    /// The `subject` in the URL's query, which chooses the context of the IDs.
    subject: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Served {
    schema: String,
    schema_type: Option<String>,
    subject: Option<String>,
    references: Option<Vec<ServedReference>>,
}

#[derive(Deserialize)]
struct ServedReference {
    name: String,
    subject: String,
    version: i64,
}

impl Confluent {
    pub(super) fn at(url: &Url) -> Self {
        let subject = url.query_pairs().find(|(name, _)| name == "subject");
        Self { subject: subject.unwrap_or_default().1.into() }
    }
}

#[async_trait]
impl Api for Confluent {
    async fn by_id(&self, client: &Client, id: u64) -> Result<Option<Schema>, Failure> {
        schema(client, &client.url_of(&["schemas", "ids", &id.to_string()]), &self.subject).await
    }

    async fn referenced(&self, client: &Client, to: &Reference) -> Result<Option<Schema>, Failure> {
        let mut url = client.url_of(&["subjects", &to.subject, "versions", &to.version]);
        if let found @ Some(_) = schema(client, &url, &to.subject).await? {
            return Ok(found);
        }
        // A version that was deleted softly still serves the schemas that refer to it.
        url.query_pairs_mut().append_pair("deleted", "true");
        schema(client, &url, &to.subject).await
    }

    /// Karapace says that a schema is missing if the login may not read it, and lists no subjects.
    async fn shows_schemas(&self, client: &Client) -> Result<bool, Failure> {
        let answer = client.get(&client.url_of(&["subjects"])).await?;
        let is_long = answer.status.is_success() && answer.body.is_none();
        Ok(is_long || answer.json().is_some_and(|subjects: Vec<String>| !subjects.is_empty()))
    }
}

/// `subject` is the one that the schema is taken to have, unless the answer names it.
async fn schema(client: &Client, url: &Url, subject: &str) -> Result<Option<Schema>, Failure> {
    let is_refusal = |answer: &Answer| matches!(answer.status.as_u16(), 400 | 404 | 422);
    let mut answer = client.get(url).await?;
    // Some registries refuse an ID with no error code, just as a proxy or a wrong URL would.
    if is_refusal(&answer) && !answer.is_not_found() && is_registry(client).await? {
        answer = client.get(url).await?;
        if is_refusal(&answer) {
            return Ok(None);
        }
    }
    match answer.json::<Served>() {
        Some(served) => Ok(Some(served.into_schema(subject))),
        None if answer.is_not_found() => Ok(None),
        None if answer.status.is_success()
            && answer.body.is_none()
            && is_registry(client).await? =>
        {
            Err(too_large())
        }
        None => Err(client.failure(&answer)),
    }
}

async fn is_registry(client: &Client) -> Result<bool, Failure> {
    let types = client.get(&client.url_of(&["schemas", "types"])).await?.json::<Vec<String>>();
    Ok(types.is_some_and(|types| types.iter().any(|name| name == "AVRO")))
}

impl Served {
    fn into_schema(self, asked_for: &str) -> Schema {
        // A subject that names no context is in that of the schema which refers to it.
        let own_context = context(self.subject.as_deref().unwrap_or(asked_for)).unwrap_or_default();
        let reference = |ServedReference { name, subject, version }| Reference {
            name,
            group: String::new(),
            subject: if context(&subject).is_some() {
                subject
            } else {
                [own_context, &subject].concat()
            },
            version: if version < 0 { "latest".into() } else { version.to_string() },
        };
        // The API gives no type for an Avro schema.
        let is_record = |json: serde_json::Value| json["type"] == "record";
        let implied =
            || serde_json::from_str(&self.schema).is_ok_and(is_record).then(|| "AVRO".into());
        Schema {
            references: self.references.into_iter().flatten().map(reference).collect(),
            format: self.schema_type.or_else(implied),
            text: self.schema,
        }
    }
}

/// The `:.NAME:` that a subject begins with, unless that is the default context.
fn context(subject: &str) -> Option<&str> {
    let length = subject.strip_prefix(":.")?.find(':').filter(|length| *length > 0)?;
    subject.get(..length + ":.:".len())
}
