//! How many deliveries samples may spend of a queue's messages.
//!
//! The broker tells a message's count only by delivering it, so a file tells the later samples.

use std::{fs, path::PathBuf};

use crate::{BrokerError, broker::link::DeliveryLimit, data_dir::file_stem, engine::SourceParts};

const FOLDER: &str = "sampled";

/// The broker does not tell a policy's limit, which wins over a higher declared one.
const ASSUMED_LIMIT: u64 = 1;

pub(super) struct Allowance {
    /// The true limit may be lower, unless the user has given it.
    limit: u64,
    is_limit_known: bool,
    file: PathBuf,
}

impl Allowance {
    /// Fails if nothing is left of it.
    pub(super) fn open(source: &SourceParts, found: DeliveryLimit) -> Result<Self, BrokerError> {
        let (subscription, url) =
            (&source.connector.subscription, &source.connector.endpoints[0].url);
        let folder = subscription.data_dir.create_private_folder(FOLDER).map_err(|error| {
            BrokerError::refused(format_args!(
                "a sample needs a state folder; set XDG_STATE_HOME: {error}"
            ))
        })?;
        let allowance = Self {
            limit: source.policy.delivery_limit(found),
            is_limit_known: source.policy.delivery_limit.is_some(),
            file: folder.join(file_stem("queue", &url.virtual_host, &subscription.topology.queue)),
        };
        let noted = fs::read_to_string(&allowance.file).ok();
        let refusal = match noted.and_then(|text| text.trim().parse().ok()).unwrap_or(0) {
            spent if allowance.covers(spent + 1) => return Ok(allowance),
            0 => allowance.advice(0),
            spent => format!(
                "an earlier sample took its messages to delivery {spent} (delete {} once all are \
                 consumed), and {}",
                allowance.file.display(),
                allowance.advice(spent)
            ),
        };
        Err(BrokerError::refused(format_args!(
            "a sample could bring a message near its delivery limit: {refusal}"
        )))
    }

    /// Whether the sample may go on after a message that has now been delivered `spent` times.
    pub(super) fn goes_on_after(&self, spent: u64) -> bool {
        let is_covered = self.covers(spent);
        if !is_covered {
            let advice = self.advice(spent);
            tracing::warn!("the sample ends early: a message is at delivery {spent}, and {advice}");
        }
        is_covered
    }

    /// Tells the later samples. Without the file, they end at their first message.
    pub(super) fn note(&self, spent: u64) {
        if let Err(error) = fs::write(&self.file, spent.to_string()) {
            tracing::warn!("cannot write {}: {error}", self.file.display());
        }
    }

    /// Whether the broker may drop a message that is returned after this many deliveries.
    pub(super) fn may_be_last(&self, spent: u64) -> bool {
        spent > if self.is_limit_known { self.limit } else { ASSUMED_LIMIT }
    }

    fn covers(&self, spent: u64) -> bool {
        spent <= self.limit / 2 && !self.may_be_last(spent)
    }

    fn advice(&self, spent: u64) -> String {
        let limit = self.limit;
        if spent < limit / 2 {
            format!(
                "a policy may set a low limit; if none does, add --delivery-limit {limit}, or else \
                 sample the queue's exchange"
            )
        } else {
            format!("the queue's limit is taken to be {limit}; sample its exchange")
        }
    }
}
