//! What the answer to a bulk request says of each document.

use std::collections::HashSet;

use serde::Deserialize;

use crate::sink::{
    ExportRequest, Failure,
    remote::{Endpoint, Fault, Reply},
};

/// The errors that only a document's content can cause.
const ABOUT_THE_DOCUMENT: [&str; 3] =
    ["document_parsing_exception", "mapper_parsing_exception", "strict_dynamic_mapping_exception"];

#[derive(Deserialize)]
struct Answer {
    errors: bool,
    #[serde(default)]
    items: Vec<Action>,
}

#[derive(Deserialize)]
struct Action {
    #[serde(alias = "create")]
    index: Item,
}

/// The answer for one document, or for a request that failed as a whole.
#[derive(Deserialize)]
struct Item {
    #[serde(rename = "_index")]
    index: Option<String>,
    status: u16,
    #[serde(default)]
    error: Cause,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cause {
    #[serde(rename = "type")]
    kind: String,
    reason: Option<String>,
    caused_by: Option<Box<Cause>>,
}

/// Settles the events that are stored or refused. A fault is for those that are left.
pub(super) fn read(
    reply: &Reply,
    endpoint: &Endpoint,
    request: &mut ExportRequest,
) -> Result<(), Fault> {
    let items = match read_whole(reply, endpoint)? {
        Answer { errors: false, .. } => return Ok(()),
        Answer { items, .. } if items.len() == request.events().count() => items,
        _ => return Err(not_bulk(reply, endpoint)),
    };
    let items = Vec::from_iter(items.into_iter().map(|action| action.index));
    let working: HashSet<_> =
        items.iter().filter(|item| item.is_stored()).map(Item::target).collect();
    let reason = |item: &Item| {
        let cause = endpoint.secrets.hide_in(&item.error.describe());
        format!("{} answered {} for a document: {cause}", endpoint.name, item.status)
    };
    // A closed index or a missing pipeline gets a 400 too, but then its index takes no document.
    let is_refused = |item: &Item| {
        item.status == 400
            && (ABOUT_THE_DOCUMENT.contains(&&*item.error.kind) || working.contains(item.target()))
    };
    let (settled, left): (Vec<_>, Vec<_>) =
        items.iter().enumerate().partition(|(_, it)| it.is_stored() || is_refused(it));
    request.settle(
        settled.into_iter().map(|(index, item)| {
            (index, if item.is_stored() { Ok(()) } else { Err(reason(item)) })
        }),
    );
    match left.iter().find(|(_, item)| matches!(item.status, 429 | 503)) {
        Some((_, busy)) => Err(Fault::too_much(Failure::Unavailable(reason(busy), None))),
        None => left.first().map_or(Ok(()), |(_, item)| Err(Failure::Retry(reason(item)).into())),
    }
}

/// Reads the answer to a request with no documents.
pub(super) fn read_empty(reply: &Reply, endpoint: &Endpoint) -> Result<(), Fault> {
    let is_understood = message(reply).is_some_and(|message| message.contains("no requests added"));
    if is_understood { Ok(()) } else { read_whole(reply, endpoint).map(drop) }
}

fn read_whole(reply: &Reply, endpoint: &Endpoint) -> Result<Answer, Fault> {
    reply.check(
        endpoint,
        (!reply.status.is_success()).then(|| message(reply)).flatten().as_deref(),
    )?;
    serde_json::from_slice(&reply.body).map_err(|_| not_bulk(reply, endpoint))
}

fn message(reply: &Reply) -> Option<String> {
    serde_json::from_slice::<Item>(&reply.body).ok().map(|whole| whole.error.describe())
}

fn not_bulk(reply: &Reply, endpoint: &Endpoint) -> Fault {
    let reason = format!(
        "{} answered {}, but not as the bulk API does; check `endpoints`",
        endpoint.name, reply.status
    );
    Fault::too_much(Failure::Retry(reason))
}

impl Item {
    /// A conflict means that a document with this id is stored.
    fn is_stored(&self) -> bool {
        (200..300).contains(&self.status) || self.error.kind == "version_conflict_engine_exception"
    }

    fn target(&self) -> &str {
        self.index.as_deref().unwrap_or_default()
    }
}

impl Cause {
    fn describe(&self) -> String {
        let causes = std::iter::successors(Some(self), |cause| cause.caused_by.as_deref());
        let reasons = causes.filter_map(|cause| cause.reason.as_deref());
        // With a document's id and a preview of its value, no two refusals would have the same cause.
        let reasons = reasons.filter_map(|reason| reason.split(" in document with id ").next());
        Vec::from_iter([&*self.kind].into_iter().chain(reasons)).join(": ")
    }
}
