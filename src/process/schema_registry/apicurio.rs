//! Apicurio's own API, versions 2 and 3.

use amqp_source_codecs::decoding::schema_registry::Apicurio;
use async_trait::async_trait;
use serde::Deserialize;

use super::client::{Api, Client, Failure, Reference, Schema, too_large};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServedReference {
    name: String,
    group_id: Option<String>,
    artifact_id: String,
    version: String,
}

#[async_trait]
impl Api for Apicurio {
    async fn by_id(&self, client: &Client, id: u64) -> Result<Option<Schema>, Failure> {
        schema(client, &["ids", &format!("{}s", self.id.name()), &id.to_string()], &[]).await
    }

    async fn referenced(&self, client: &Client, to: &Reference) -> Result<Option<Schema>, Failure> {
        let path = ["groups", &to.group, "artifacts", &to.subject, "versions", &to.version];
        schema(client, &path, if self.version == 2 { &[] } else { &["content"] }).await
    }

    /// It answers 401 or 403 to a login that may not read.
    async fn shows_schemas(&self, _: &Client) -> Result<bool, Failure> {
        Ok(true)
    }
}

/// The schema's text is at `content` under `path`.
async fn schema(
    client: &Client,
    path: &[&str],
    content: &[&str],
) -> Result<Option<Schema>, Failure> {
    let answer = client.get(&client.url_of(&[path, content].concat())).await?;
    if !answer.status.is_success() {
        return if answer.is_not_found() { Ok(None) } else { Err(client.failure(&answer)) };
    }
    // The text could be any web page, but this list shows that a registry has answered.
    let listed = client.get(&client.url_of(&[path, &["references"]].concat())).await?;
    let references: Vec<_> = listed.json().ok_or_else(|| client.failure(&listed))?;
    let reference = |ServedReference { name, group_id, artifact_id, version }| Reference {
        name,
        group: group_id.unwrap_or("default".into()),
        subject: artifact_id,
        version,
    };
    Ok(Some(Schema {
        text: String::from_utf8_lossy(&answer.body.ok_or_else(too_large)?).into(),
        format: None,
        references: references.into_iter().map(reference).collect(),
    }))
}
