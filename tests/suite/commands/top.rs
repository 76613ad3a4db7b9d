use serde_json::{Value, json};

use super::{Exchange, command, fails, logged, terminal::Terminal};
use crate::support::{Message, wait_for};

fn top(exchange: &Exchange, options: &[&str], rows: u16, columns: u16) -> Terminal {
    let arguments = ["top", &exchange.address("#"), "--interval", "100ms"];
    let terminal = Terminal::start(&[&arguments, options].concat(), rows, columns);
    terminal.wait_for("q quits");
    terminal
}

#[test]
fn it_counts_by_routing_key_with_the_busiest_first() {
    let logs = Exchange::new("topic");
    let terminal = top(&logs, &[], 24, 100);
    logs.publish("app.\x1b[2J", &[], "1");
    logs.publish("db.error", &[], "1\n2\n3");
    terminal.wait_for("4 events");
    terminal.wait_for("db.error 3 0 ");
    terminal.wait_for("█");
    wait_for("the order", || {
        let rows = terminal.rows();
        rows[2] == "routing key count per s history"
            && rows[3].starts_with("db.error 3")
            && rows[4].starts_with(r"app.\u001b[2J 1")
    });
}

#[test]
fn it_groups_by_a_field_and_keeps_the_latest_event_of_each_key() {
    let prices = Exchange::new("topic");
    let terminal = top(&prices, &["--group-by", "market.name", "--key", "symbol"], 24, 100);
    let quotes = [
        json!({"symbol": "IBM", "bid": 1, "market": {"name": "NYSE"}}),
        json!({"symbol": "日本", "bid": "\u{1b}[2J"}),
        json!({"symbol": "IBM", "bid": 2, "market": {"name": "NYSE"}}),
    ];
    prices.client.publish(&prices.name, quotes.map(|quote| quote.to_string()));
    for row in ["NYSE 2 0", "(none) 1 0", "IBM 2 0 bid=2 ", r"日本 1 0 bid=\u001b[2J"] {
        terminal.wait_for(row);
    }
}

#[test]
fn it_shows_undecodable_input_as_such() {
    let logs = Exchange::new("topic");
    let [by_key, by_field] =
        [["--codec", "json"], ["--group-by", "level"]].map(|options| top(&logs, &options, 24, 140));
    logs.publish("app", &[], "{}\n{\nplain text");
    for row in ["3 events 2 undecodable", "(undecodable) app 2", "app 1"] {
        by_key.wait_for(row);
    }
    for row in ["(undecodable) 2", "(none) 1"] {
        by_field.wait_for(row);
    }
}

#[test]
fn it_fits_the_terminal_and_follows_its_size() {
    let logs = Exchange::new("topic");
    let terminal = top(&logs, &[], 10, 80);
    let key = |n| format!("{n:02}.{}", "long".repeat(50));
    logs.client.publish(&logs.name, (0..30).map(|n| Message::new("x").key(&key(n))));
    terminal.wait_for("and 24 more");
    terminal.resize(1, 1);
    terminal.resize(20, 40);
    terminal.wait_for("and 14 more");
    terminal.wait_for("15.longlongl… 1 0");
    terminal.resize(40, 120);
    terminal.wait_for("29.long");
}

#[test]
fn every_way_out_restores_the_terminal_and_removes_the_queue() {
    let logs = Exchange::new("topic");
    for keys in [Some("q"), Some("\x1b"), Some("\x03"), None] {
        let mut terminal = top(&logs, &[], 24, 200);
        assert!(terminal.screen().alternate_screen() && !terminal.is_cooked());
        keys.map_or_else(|| terminal.terminate(), |keys| terminal.press(keys));
        assert!(terminal.wait().success(), "{keys:?}");
        let screen = terminal.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && terminal.is_cooked());
        assert!(logs.client.status(&logged(&terminal.text(), "queue")).is_none());
    }
}

#[test]
fn an_arrow_key_is_no_escape_and_the_last_table_stays() {
    let logs = Exchange::new("topic");
    let mut terminal = top(&logs, &["--count", "2"], 24, 200);
    terminal.press("\x1b[A");
    logs.publish("a", &[], "1\n2\n3");
    assert!(terminal.wait().success());
    terminal.wait_for("2 events");
}

#[test]
fn a_pipe_gets_a_line_of_json_for_each_interval() {
    let logs = Exchange::new("topic");
    let options = ["-i", "50ms", "-g", "headers.region", "-k", "id", "-n", "3"];
    let mut top = logs.look("top", "#", &options);
    assert_eq!(top.wait_for_events(2)[1]["count"], 0);
    logs.publish("a", &["-H", "region=eu"], "{\"id\":7,\"v\":1}\n{\"id\":7,\"v\":2}\n{}\n{}");
    assert!(top.wait().success());

    let last = top.events().pop().unwrap();
    let pick = |row: &Value, detail: &str| json!([row["name"], row[detail]]);
    assert_eq!(last["count"], 3);
    assert_eq!(pick(&last["groups"][0], "count"), json!(["eu", 3]));
    assert_eq!(pick(&last["keys"][1], "latest"), json!(["7", "id=7 v=2"]));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let logs = Exchange::new("topic");
    let mut top = command(["top", &logs.address("#"), "-i", "50ms"]).stalled().start();
    top.wait_for_log("consuming");
    top.close_output();
    assert!(top.wait().success());
    assert!(logs.client.status(&logged(&top.log(), "queue")).is_none());
}

#[test]
fn an_interval_of_nothing_is_refused() {
    fails(command(["top", "topic://e/#", "--interval", "0s"]), 2, "from 50ms");
}
