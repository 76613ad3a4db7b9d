//! The `amqp-source` command. It uses only the library's public API.

mod broker;
mod decode;
#[path = "../../escape.rs"]
mod escape;
mod exit;
mod init;
mod log;
mod look;
mod publish;
mod quarantine;
mod run;
mod shutdown;
mod tail;
#[cfg(feature = "vrl")]
mod test;
mod text;
mod top;
mod validate;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AFTER_HELP: &str = "\
Examples:
  amqp-source tail 'topic://logs/#.error'        Watch an exchange
  amqp-source top 'topic://logs/#'               Count its events by routing key
  amqp-source publish topic://logs/app.info a.json
  amqp-source init --queue logs > pipeline.yaml  Find out how to read a queue
  amqp-source test -c pipeline.yaml              Run its tests, with no broker
  amqp-source run -c pipeline.yaml               Consume queues into sinks

Exit status:
  0 success, 1 failure, 2 wrong usage or configuration, 3 refused by the broker,
  130 or 143 ended by a second signal";

/// Consumes from AMQP brokers, and hands logs, metrics and traces to sinks.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: log::Args,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Run(run::Args),
    Validate(validate::Args),
    #[cfg(feature = "vrl")]
    Test(test::Args),
    Quarantine(quarantine::Args),
    Decode(decode::Args),
    Tail(tail::Args),
    Top(top::Args),
    Publish(publish::Args),
    /// Prints a JSON Schema of pipeline files, for editors
    #[command(after_help = "Example:\n  amqp-source schema > amqp-source.schema.json")]
    Schema,
    /// Prints a shell's completions for this command
    #[command(after_help = "Example:\n  source <(amqp-source completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// The message of such a panic may quote what the program was to remove. The failure is logged.
#[cfg(feature = "vrl")]
fn keep_quiet_about_panics_in_programs() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !amqp_source::decoding::vrl::is_program_running() {
            report(panic);
        }
    }));
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::usage(&error),
    };
    let _log = log::start(&cli.log);
    #[cfg(feature = "vrl")]
    keep_quiet_about_panics_in_programs();
    exit::finish(match cli.command {
        Command::Init(args) => init::main(args),
        #[cfg(feature = "vrl")]
        Command::Test(args) => test::main(&args),
        Command::Run(args) => run::main(&args),
        Command::Validate(args) => validate::main(&args),
        Command::Quarantine(args) => quarantine::main(&args),
        Command::Decode(args) => decode::main(&args),
        Command::Tail(args) => tail::main(&args),
        Command::Top(args) => top::main(&args),
        Command::Publish(args) => publish::main(args),
        Command::Schema => print(format!("{:#}\n", amqp_source::config::json_schema())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "amqp-source", &mut script);
            print(script)
        }
    })
}

/// Writes to standard output. Unlike `print!`, it does not panic if that fails.
fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    Ok(out.write_all(text.as_ref()).and_then(|()| out.flush()).map_err(exit::OutputError)?)
}
