//! The program's own log, on standard error.

mod console;
mod limiter;
mod record;

use std::{
    env,
    io::{self, IsTerminal},
    sync::OnceLock,
};

use console::{Command, Console};
use record::{Fields, Record, Style};
use tracing::{
    Event, Level, Subscriber,
    span::{Attributes, Id},
};
use tracing_subscriber::{
    filter::Targets,
    layer::{Context, Layer, SubscriberExt},
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use crate::{escape::escape_controls, text::without_logins};

static CONSOLE: OnceLock<Console> = OnceLock::new();

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
#[group(skip)]
pub struct Args {
    /// How the log on standard error is written
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    log_format: Format,
    /// Log more detail
    #[arg(short, long, global = true, action = clap::ArgAction::Count, conflicts_with = "quiet")]
    verbose: u8,
    /// Log only warnings and errors; -qq, only errors
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    quiet: u8,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Writes out the rest of the log when it is dropped.
pub struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        finish();
    }
}

pub fn start(args: &Args) -> Guard {
    let style = match args.log_format {
        Format::Json => Style::Json,
        Format::Text if has_colour(&io::stderr()) => Style::Colour,
        Format::Text => Style::Plain,
    };
    let level = match (args.quiet, args.verbose) {
        (2.., _) => Level::ERROR,
        (1, _) => Level::WARN,
        (0, 0) => Level::INFO,
        (0, 1) => Level::DEBUG,
        (0, 2..) => Level::TRACE,
    };
    // Other crates' logs may quote what they send, including logins, so they are left out. The
    // exception is VRL's `log` function.
    let ours =
        Targets::new().with_target("amqp_source", level).with_target("vrl::stdlib::log", level);
    let console = CONSOLE.get_or_init(|| Console::start(style));
    tracing_subscriber::registry().with(ours).with(ToConsole(console)).init();
    Guard
}

/// Whether `output` is a terminal that understands escape sequences.
pub fn is_screen(output: &impl IsTerminal) -> bool {
    output.is_terminal() && env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

pub fn has_colour(output: &impl IsTerminal) -> bool {
    is_screen(output) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Whether somebody is watching standard error, and has not asked for quiet.
pub fn wants_status_line() -> bool {
    let is_text = CONSOLE.get().is_some_and(|console| console.style != Style::Json);
    is_text && is_screen(&io::stderr()) && tracing::enabled!(Level::INFO)
}

/// Shows `text` in the terminal's last row, until the log is finished.
pub fn show_status(text: String) {
    send(Command::Status(text));
}

/// Gives the last row back, as to a pager.
pub fn clear_status() {
    send(Command::ClearStatus);
}

/// Writes a question after the lines that are logged so far.
pub fn ask(question: String) {
    send(Command::Ask(question));
}

/// Keeps the log back until it is finished, for a command that fills the screen.
pub fn hold() {
    send(Command::Hold);
}

/// Writes the error that ends the program.
pub fn last_error(message: &str, status: u8, keep_lines: bool) {
    let Some(console) = CONSOLE.get() else { return };
    let message = without_logins(message);
    console.finish_with(if console.style == Style::Json {
        let fields = Fields(vec![("exit_status", status.into())]);
        Record::new(Level::ERROR, message, fields).render(Style::Json)
    } else {
        let message = escape_controls(&message, if keep_lines { &['\n'] } else { &[] });
        format!("error: {}\n", message.trim_end().replace('\n', "\n  "))
    });
}

/// Writes the remaining lines, and restores the terminal.
pub fn finish() {
    CONSOLE.get().inspect(|console| console.finish_with(String::new()));
}

fn send(command: Command) {
    if let Some(console) = CONSOLE.get() {
        console.send(command);
    }
}

struct ToConsole(&'static Console);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for ToConsole {
    /// A span such as `source{name=rabbit}` gives its lines the field `source=rabbit`.
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(name) = fields.take("name") {
            fields.0.insert(0, (span.name(), name));
        }
        span.extensions_mut().insert(fields);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            fields.0.extend(span.extensions().get::<Fields>().iter().flat_map(|own| own.0.clone()));
        }
        let place = (event.metadata().callsite(), fields.to_string());
        event.record(&mut fields);
        let message = fields.take("message").unwrap_or_default();
        let message = message.as_str().unwrap_or_default().into();
        self.0.log(place, Record::new(*event.metadata().level(), message, fields));
    }
}
