//! The last error, and the exit status that it stands for.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use amqp_source::{BrokerError, BrokerErrorKind, Error, PublishError, config::ConfigError};
use clap::error::ErrorKind;

use crate::{escape::escape_controls, log, text::without_logins};

const FAILED: u8 = 1;
const USAGE: u8 = 2;
const REFUSED: u8 = 3;

/// A command line that parses, and asks for something that cannot be done.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// A failure to print, as when the program reading our output has exited.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the output: {0}")]
pub struct OutputError(pub io::Error);

/// Prints the help, or what is wrong with the command line.
pub fn usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
    } else {
        // The error quotes the argument, which may be a URL in the wrong place.
        let message = escape_controls(&without_logins(&error.to_string()), &['\n']);
        let _ = io::stderr().write_all(message.as_bytes());
    }
    if error.use_stderr() { USAGE.into() } else { ExitCode::SUCCESS }
}

pub fn finish(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    if let Some(OutputError(cause)) = error.downcast_ref()
        && cause.kind() == io::ErrorKind::BrokenPipe
    {
        return ExitCode::SUCCESS;
    }
    let status = status(&error);
    // The library's errors name their causes themselves.
    let text =
        error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
            if text.contains(&cause) { text } else { format!("{text}: {cause}") }
        });
    // Only a compiler's report on the user's own schema or program needs several lines.
    log::last_error(&text, status, error.is::<ConfigError>());
    status.into()
}

fn status(error: &anyhow::Error) -> u8 {
    let of_broker = |error: &BrokerError| match error.kind() {
        BrokerErrorKind::Unavailable => FAILED,
        _ => REFUSED,
    };
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Error::Config(_)), _) | (_, Some(PublishError::Config(_))) => USAGE,
        (Some(Error::Broker { error, .. }), _) | (_, Some(PublishError::Broker(error))) => {
            of_broker(error)
        }
        (_, Some(_)) => REFUSED,
        (Some(Error::Quarantine { error, .. }), _) => {
            error.downcast_ref().map_or(FAILED, of_broker)
        }
        _ if error.is::<ConfigError>() || error.is::<UsageError>() => USAGE,
        _ => FAILED,
    }
}
