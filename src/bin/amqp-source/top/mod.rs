mod screen;
mod tally;
mod view;

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use amqp_source::{
    Monitor, Source, async_trait,
    event::FieldPath,
    sink::{Batch, Receipt, Sink, SinkError},
};
use parking_lot::Mutex;
use screen::{Input, Screen};
use tally::Tally;
use tokio::{
    select,
    task::spawn_blocking,
    time::{Interval, MissedTickBehavior, interval_at},
};

use crate::{
    log,
    look::{self, Quota},
    print, shutdown,
};

const MIN_INTERVAL: Duration = Duration::from_millis(50);
const MAX_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

const EXAMPLES: &str = "\
Examples:
  amqp-source top 'topic://logs/#'
  amqp-source top 'topic://logs/#' --group-by service.name --interval 5s
  amqp-source top fanout://prices --key symbol

Naming a field makes `json` the default codec. Quit with q, Esc or Ctrl-C.
In a pipe, each interval is one line of JSON.";

/// Shows a live table of an exchange's counts and rates, and takes no message from anyone
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Count by this field, such as level or headers.region [default: the routing key]
    #[arg(short, long, value_name = "FIELD")]
    group_by: Option<FieldPath>,
    /// Also show the latest event for each value of this field
    #[arg(short, long, value_name = "FIELD")]
    key: Option<FieldPath>,
    /// The time between redraws
    #[arg(short, long, value_name = "DURATION", default_value = "1s", value_parser = interval)]
    interval: Duration,
    #[command(flatten)]
    look: look::Args,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let names_field = args.group_by.is_some() || args.key.is_some();
    let mut config = args.look.config(if names_field { "json" } else { "bytes" })?;
    (config.headers_key, config.properties_key) = ("headers".into(), "properties".into());
    let tally = Tally::new(args.group_by.clone(), args.key.clone(), Instant::now());
    let (tally, quota) = (Shared(Arc::new(tally.into())), args.look.quota());
    let (done, is_screen) = (quota.done.clone(), log::is_screen(&io::stdout()));
    let counter = Counter { tally: tally.clone(), quota };
    look::run(Source::new("top", config)?, counter, &done, async |monitor| match is_screen {
        true => draw(args, &tally, &monitor).await,
        false => report(args, &tally).await,
    })?;
    // What came after the last interval would otherwise never be shown.
    tally.0.lock().end_interval(Instant::now());
    let last = match is_screen {
        true => {
            view::lines(&tally.0.lock(), &args.look.address, "", screen::size()).join("\n") + "\n"
        }
        false => view::json(&tally.0.lock()),
    };
    // The reader may have paused, so a signal must still end the command.
    shutdown::block_on(1, async {
        select! {
            printed = spawn_blocking(|| print(last)) => printed?,
            () = shutdown::signalled()? => Ok(()),
        }
    })
}

async fn draw(args: &Args, tally: &Shared, monitor: &Monitor) -> anyhow::Result<()> {
    let (mut screen, mut ticks) = (Screen::enter()?, ticks(args.interval));
    let mut state = "";
    loop {
        let lines = view::lines(&tally.0.lock(), &args.look.address, state, screen::size());
        screen.draw(&lines)?;
        select! {
            _ = ticks.tick() => {
                tally.0.lock().end_interval(Instant::now());
                state = if monitor.snapshot().is_ready { "q quits" } else { "NOT CONNECTED" };
            }
            input = screen.input() => if input == Input::Quit {
                return Ok(());
            }
        }
    }
}

async fn report(args: &Args, tally: &Shared) -> anyhow::Result<()> {
    let mut ticks = ticks(args.interval);
    loop {
        ticks.tick().await;
        tally.0.lock().end_interval(Instant::now());
        let line = view::json(&tally.0.lock());
        spawn_blocking(|| print(line)).await??;
    }
}

fn ticks(period: Duration) -> Interval {
    let mut ticks = interval_at((Instant::now() + period).into(), period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let period = humantime::parse_duration(text).ok();
    let period = period.filter(|period| (MIN_INTERVAL..=MAX_INTERVAL).contains(period));
    period.ok_or("expected a time from 50ms to 24h, such as 2s")
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Tally>>);

impl Shared {}

struct Counter {
    tally: Shared,
    quota: Quota,
}

#[async_trait]
impl Sink for Counter {
    async fn send(&mut self, batch: Batch, receipt: Receipt) -> Result<(), SinkError> {
        self.tally.0.lock().add(self.quota.take(&batch));
        self.quota.settle();
        receipt.confirm();
        Ok(())
    }
}
