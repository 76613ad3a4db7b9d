mod filter;
mod form;

use std::{
    io::{self, IsTerminal},
    sync::Arc,
};

use amqp_source::{
    Source, async_trait,
    event::FieldPath,
    sink::{Batch, Receipt, Sink, SinkError},
    transform::Transform,
};
use form::{Form, Style};
use tokio::{sync::oneshot, task::spawn_blocking};

use crate::{
    exit::OutputError,
    log,
    look::{self, Quota},
};

const EXAMPLES: &str = "\
Examples:
  amqp-source tail 'topic://logs/#.error'
  amqp-source tail fanout://audit --codec json --count 10 | jq .user
  amqp-source tail 'topic://logs/#' --filter '.level == \"error\"' --fields message,user.id
  amqp-source tail headers://flights --header airline=IBE --header gate:=12 --match any
  amqp-source tail fanout://orders --codec '{codec: avro, avro: {schema_file: order.avsc}}'

A filter or a list of fields makes `json` the default codec.";

/// Prints an exchange's events through a temporary queue, and takes no message from anyone
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print only the events for which this VRL expression is true
    #[arg(long, value_name = "VRL")]
    filter: Option<String>,
    /// Print only these fields, such as level,user.id,headers.region
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', value_parser = field)]
    fields: Vec<FieldPath>,
    /// Also print each message's headers and properties
    #[arg(short, long)]
    properties: bool,
    /// Print JSON lines on a terminal too, as in a pipe
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    look: look::Args,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let filter = args.filter.as_deref().map(filter::compile).transpose()?;
    let reads_fields = filter.is_some() || !args.fields.is_empty();
    let mut config = args.look.config(if reads_fields { "json" } else { "bytes" })?;
    if args.properties || !args.fields.is_empty() {
        (config.headers_key, config.properties_key) = ("headers".into(), "properties".into());
    }
    let style = match (io::stdout().is_terminal(), args.json) {
        (false, _) => Style::Json,
        (true, true) => Style::EscapedJson,
        (true, false) => Style::Readable { colour: log::has_colour(&io::stdout()) },
    };
    let form = Arc::new(Form { style, fields: args.fields.clone(), properties: args.properties });
    let (quota, (on_failure, failure)) = (args.look.quota(), oneshot::channel());
    let done = quota.done.clone();
    let printer = Printer { filter, form, quota, on_failure: Some(on_failure) };
    look::run(Source::new("tail", config)?, printer, &done, async |_| {
        Err(OutputError(failure.await?).into())
    })
}

fn field(text: &str) -> Result<FieldPath, <FieldPath as std::str::FromStr>::Err> {
    text.trim().parse()
}

struct Printer {
    /// The filter is applied here and not as a transform, whose failures would go to a quarantine.
    filter: Option<Arc<dyn Transform>>,
    form: Arc<Form>,
    quota: Quota,
    /// `None` once the output has failed.
    on_failure: Option<oneshot::Sender<io::Error>>,
}

#[async_trait]
impl Sink for Printer {
    async fn send(&mut self, mut batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        if let Some(filter) = self.filter.clone().filter(|_| !self.quota.done.is_cancelled()) {
            batch = spawn_blocking(move || filter::select(&*filter, &batch)).await?.into();
        }
        let (wanted, form) = (self.quota.take(&batch).len(), self.form.clone());
        if wanted > 0 && self.on_failure.is_some() {
            // A reader who has paused must not keep a signal from ending the command.
            let printing = spawn_blocking(move || form.print(&batch[..wanted]));
            match self.quota.done.run_until_cancelled(printing).await.transpose()? {
                Some(Err(error)) => drop(self.on_failure.take().map(|report| report.send(error))),
                _ => self.quota.settle(),
            }
        }
        receipt.confirm();
        Ok(())
    }
}
