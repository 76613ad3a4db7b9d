use std::fs::{self, OpenOptions};

use serde_json::json;

use super::lines;
use crate::support::{Launch, Queue, pipeline, wait_for};

#[test]
fn events_start_on_a_new_line_of_a_file_that_was_cut() {
    for (before, kept) in [("", &[][..]), ("whole\n", &["whole"]), ("a\nhal", &["a", "hal"])] {
        let (queue, file) = (Queue::classic(), tempfile::NamedTempFile::new().unwrap());
        fs::write(&file, before).unwrap();
        queue.publish(["event"]);
        let mut pipeline = pipeline(queue.source(json!({})));
        pipeline["sinks"]["out"]["encoding"] = json!({"codec": "text"});
        let output = OpenOptions::new().append(true).open(&file).unwrap();
        let mut process = Launch::run(pipeline).stdout(output).start();
        wait_for("the event", || lines(file.path()).concat().ends_with("event"));
        process.stop();
        assert_eq!(lines(file.path()), [kept, &["event"]].concat());
    }
}
