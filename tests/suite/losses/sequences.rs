//! Seeded sequences of commands, some of them killed, after which every message is accounted for.

use std::{thread::sleep, time::Duration};

use fastrand::Rng;

use super::{replays::limit_deliveries, *};
use crate::support::{Process, url_as};

const KEYS: u64 = 8;

struct World {
    queue: Queue,
    data_dir: tempfile::TempDir,
    user: &'static str,
    published: u64,
    stored: Vec<u64>,
    /// The messages that some purge has chosen.
    doomed: BTreeSet<u64>,
    has_killed: bool,
}

impl World {
    /// A command whose program fails on the messages that are no multiple of `divisor`.
    fn start(&self, verb: &[&str], divisor: u64) -> Process {
        let program = format!("assert!(mod(int!(.n), {divisor}) == 0)");
        let pipeline = json!({
            "data_dir": self.data_dir.path(),
            "sources": {"in": self.queue.source(json!({"connection_string": url_as(self.user, self.user)}))},
            "transforms": {"check": {"type": "remap", "inputs": ["in"], "source": program}},
            "sinks": {"out": {"type": "stdout", "inputs": ["check"]}},
        });
        Launch::new(verb).args(["-c", "p.yaml"]).file("p.yaml", pipeline.to_string()).start()
    }

    fn step(&mut self, rng: &mut Rng, may_kill: bool) {
        let (key, divisor) = (rng.u64(..KEYS), rng.u64(2..8));
        let (key_option, action) = (format!("--routing-key=k{key}"), rng.u8(..6));
        let verb: &[&str] = match action {
            0 | 1 => {
                let numbers = self.published..self.published + 150;
                self.published = numbers.end;
                self.queue.publish(
                    numbers.map(|n| Message::numbered(n, 0).key(&format!("k{}", n % KEYS))),
                );
                &["run", "--exit-when-idle", "300ms"]
            }
            2 => &["quarantine", "show"],
            3 => &["quarantine", "replay"],
            4 => &["quarantine", "replay", &key_option],
            _ => {
                self.doomed.extend((0..self.published).filter(|n| n % KEYS == key));
                &["quarantine", "purge", "--yes", &key_option]
            }
        };
        let mut process = self.start(verb, divisor);
        if may_kill && rng.bool() {
            sleep(Duration::from_millis(rng.u64(..600)));
            self.has_killed |= process.is_running();
            process.kill();
        }
        process.wait();
        self.collect(&process);
    }

    fn collect(&mut self, process: &Process) {
        self.stored.extend(process.events().iter().filter_map(|event| event["n"].as_u64()));
    }
}

#[test]
fn every_message_is_stored_unless_it_was_purged() {
    let seeds = std::env::var("SEEDS").map_or(6, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (queue, user) = match seed % 3 {
            0 => (Queue::quorum(), "guest"),
            1 => (Queue::classic(), "guest"),
            _ => (Queue::quorum(), "reader"),
        };
        if seed % 3 == 0 {
            limit_deliveries(&queue, 3);
        }
        let (data_dir, (published, stored, doomed, has_killed)) =
            (tempfile::tempdir().unwrap(), Default::default());
        let mut world = World { queue, data_dir, user, published, stored, doomed, has_killed };
        let rng = &mut Rng::with_seed(seed);
        (0..14).for_each(|_| world.step(rng, seed % 4 != 3));
        for verb in [&["run", "--exit-when-idle", "500ms"][..], &["quarantine", "replay"]] {
            let mut process = world.start(verb, 1);
            assert!(process.wait().success(), "with the seed {seed}");
            world.collect(&process);
        }

        let stored = BTreeSet::from_iter(world.stored.iter().copied());
        let lost =
            (0..world.published).filter(|n| !stored.contains(n) && !world.doomed.contains(n));
        assert_eq!(Vec::from_iter(lost), [0; 0], "lost with the seed {seed}");
        assert!(
            world.has_killed || stored.len() == world.stored.len(),
            "repeated with the seed {seed}"
        );
        assert!(world.queue.take_quarantined().is_empty());
    }
}
