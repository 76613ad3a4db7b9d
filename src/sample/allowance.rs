//! How many deliveries samples may spend of a queue's messages.
//!
//! The broker tells a message's count only by delivering it. So once a message has spent the
//! allowance, a file says so to the later samples.

use std::{fs, path::PathBuf};

use crate::{BrokerError, broker::link::DeliveryLimit, data_dir::file_stem, engine::SourceParts};

const FOLDER: &str = "sampled";

/// The broker does not tell a policy's limit, which wins over a higher declared one. Few policies
/// allow less than this.
const ALLOWED_UNDER_UNKNOWN_LIMIT: u64 = 3;

pub(super) struct Allowance {
    /// Unless the user has given it, the true limit may be lower.
    limit: u64,
    allowed: u64,
    /// The sample ends at a message that has had more deliveries than this.
    ends_above: u64,
    is_limit_known: bool,
    file: PathBuf,
}

impl Allowance {
    /// Fails if nothing is left of it.
    pub(super) fn open(
        source: &SourceParts,
        found: DeliveryLimit,
        has_consumers: bool,
    ) -> Result<Self, BrokerError> {
        let (subscription, url) =
            (&source.connector.subscription, &source.connector.endpoints[0].url);
        let folder = subscription.data_dir.create_private_folder(FOLDER).map_err(|error| {
            BrokerError::refused(format_args!(
                "a sample needs a state folder; set XDG_STATE_HOME: {error}"
            ))
        })?;
        let file = folder.join(file_stem("queue", &url.virtual_host, &subscription.topology.queue));
        let limit = source.policy.delivery_limit(found);
        let is_limit_known = source.policy.delivery_limit.is_some();
        let allowed =
            (limit / 2).min(if is_limit_known { u64::MAX } else { ALLOWED_UNDER_UNKNOWN_LIMIT });
        let spent = fs::read_to_string(&file).ok().and_then(|text| text.trim().parse().ok());
        // Beside a consumer a drop would go unseen, so only first deliveries are safe then.
        let ends_above = if has_consumers && !is_limit_known { 1 } else { allowed };
        let allowance = Self { limit, allowed, ends_above, is_limit_known, file };
        let refusal = match spent.unwrap_or(0) {
            spent if spent < allowed => return Ok(allowance),
            0 => format!("the queue's delivery limit is {limit}; sample its exchange"),
            spent => format!(
                "{}, or delete {} once that message is consumed",
                allowance.warning(spent),
                allowance.file.display()
            ),
        };
        Err(BrokerError::refused(format_args!(
            "a sample could make the broker drop a message: {refusal}"
        )))
    }

    /// Notes a message that has now been delivered `spent` times. Returns whether the sample may go on.
    pub(super) fn spend(&self, spent: u64) -> bool {
        if spent >= self.allowed
            && let Err(error) = fs::write(&self.file, spent.to_string())
        {
            tracing::warn!(
                "the sample ends, since {} cannot be written: {error}",
                self.file.display()
            );
            return false;
        }
        let is_overdrawn = spent > self.ends_above;
        if is_overdrawn {
            tracing::warn!("the sample ends early: {}", self.warning(spent));
        }
        !is_overdrawn
    }

    /// Whether the broker may drop a message that is returned after this many deliveries.
    pub(super) fn may_be_last(&self, spent: u64) -> bool {
        spent > if self.is_limit_known { self.limit } else { self.ends_above }
    }

    fn warning(&self, spent: u64) -> String {
        let (limit, remedy) = match self.is_limit_known {
            true => (format!("the queue's limit is {}", self.limit), ""),
            false => {
                ("a policy may set a low limit".into(), ", give the limit with --delivery-limit")
            }
        };
        format!("a message is at delivery {spent}, and {limit}; sample its exchange{remedy}")
    }
}
