//! Faults of the broker, by way of `scripts/broker`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// The private broker that `scripts/broker run` has started.
#[derive(clap::Args)]
pub struct Broker {
    /// The path of scripts/broker.
    #[arg(long)]
    broker_script: PathBuf,
    /// The broker's folder.
    #[arg(long, env = "AMQP_BROKER_DIR")]
    broker_dir: PathBuf,
    /// The broker.
    #[arg(long, env = "AMQP_URL", hide_env_values = true)]
    url: String,
    /// Its nodes, if it is a cluster.
    #[arg(long, env = "AMQP_URLS", hide_env_values = true, value_delimiter = ' ')]
    node_urls: Vec<String>,
    /// The same nodes, over the stream protocol.
    #[arg(long, env = "STREAM_URLS", hide_env_values = true, value_delimiter = ' ')]
    stream_urls: Vec<String>,
}

impl Broker {
    pub fn is_cluster(&self) -> bool {
        !self.node_urls.is_empty()
    }

    pub fn urls(&self) -> &[String] {
        if self.is_cluster() { &self.node_urls } else { std::slice::from_ref(&self.url) }
    }

    pub fn stream_urls(&self) -> &[String] {
        &self.stream_urls
    }

    pub fn folder(&self) -> &Path {
        &self.broker_dir
    }

    pub async fn restart(&self, node: &Path) -> Result<()> {
        self.script("restart", node, &[]).await.map(drop)
    }

    pub async fn kill(&self, node: &Path) -> Result<()> {
        self.script("kill", node, &[]).await.map(drop)
    }

    pub async fn start(&self, node: &Path) -> Result<()> {
        self.script("start", node, &[]).await.map(drop)
    }

    /// The folder of the node that leads `queue`. A node's name ends in `-FOLDER@HOST`.
    pub async fn leader(&self, queue: &str) -> Result<PathBuf> {
        let arguments = ["list_queues", "--silent", "name", "leader"];
        let listing = self.script("ctl", &self.broker_dir, &arguments).await?;
        let node = listing.lines().find_map(|line| line.strip_prefix(queue));
        let folder = node.and_then(|node| node.split_once('@')?.0.rsplit('-').next());
        let folder = folder.with_context(|| format!("{queue} has no leader in: {listing}"))?;
        Ok(self.broker_dir.join(folder))
    }

    async fn script(&self, action: &str, folder: &Path, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(&self.broker_script);
        command.arg(action).arg(folder).args(arguments).kill_on_drop(true);
        let output = command.output().await.context("cannot run the broker script")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`broker {action}` failed: {complaint}");
        Ok(String::from_utf8(output.stdout)?)
    }
}
