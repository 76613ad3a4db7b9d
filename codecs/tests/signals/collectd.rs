use std::fs;

use amqp_source_codecs::collectd::{CollectdDecoder, CollectdOptions};
use serde_json::json;

use crate::{assert_events, check_mutations, support};

/// These are as collectd 5.12 writes them.
const JSON: &str = r#"[{"values":[30581164002,null],"dstypes":["derive","gauge"],"dsnames":["rx","tx"],"time":1798774132.720,"interval":1.000,"host":"web1","plugin":"interface","plugin_instance":"lo","type":"if_octets","type_instance":"","meta":{"set":"by chain"}}]"#;
const COMMANDS: &str = r#"PUTVAL web1/interface-lo/if_octets interval=1.000 1798774132.720:5:nan
PUTVAL "my host/cpu-a b.c/cpu-say \"hi\"" interval=10.000 1798774134.681:1e-07"#;

fn decoder(types_db: Option<&str>) -> Result<CollectdDecoder, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("types.db"), types_db.unwrap_or_default()).unwrap();
    let options =
        CollectdOptions { types_db: types_db.map(|_| "types.db".into()), ..Default::default() };
    CollectdDecoder::new(&options, folder.path()).map_err(|error| error.to_string())
}

#[test]
fn json_names_its_values_and_their_kinds() {
    let expected = json!([
        {"namespace": "collectd", "name": "interface_if_octets_rx", "type": "sum", "temporality": "cumulative",
         "value": 30_581_164_002_u64, "attributes": {"host": "web1", "plugin_instance": "lo"},
         "metadata": {"set": "by chain"}, "timestamp": "2027-01-01T03:28:52.720Z"},
        {"name": "interface_if_octets_tx", "type": "gauge", "value": null},
    ]);
    assert_events(&decoder(None).unwrap(), JSON, expected);
}

#[test]
fn commands_take_their_names_and_kinds_from_types_db() {
    let types = "\u{feff}# Types\r\n\r\nif_octets\trx:DERIVE:0:U, tx:derive:0:U\r\n";
    let cpu = json!({"name": "cpu", "type": "gauge", "value": 1e-7,
        "attributes": {"host": "my host", "plugin_instance": "a b.c", "type_instance": "say \"hi\""}});
    let named = json!([{"name": "interface_if_octets_rx", "type": "sum", "value": 5}, {"value": "NaN"}, cpu]);
    assert_events(&decoder(Some(types)).unwrap(), COMMANDS, named);
    let numbered = json!([{"name": "interface_if_octets_0", "type": "gauge"}, {"name": "interface_if_octets_1"}, cpu]);
    assert_events(&decoder(None).unwrap(), COMMANDS, numbered);
    assert!(decoder(Some("\nload value")).unwrap_err().contains("line 2"));
}

#[test]
fn bad_input_is_kept_with_the_place_of_its_fault() {
    let decoder = decoder(Some("load a:GAUGE:0:U b:GAUGE:0:U")).unwrap();
    for (body, cause) in [
        ("PUTNOTIF message=m", "byte 0: expected `PUTVAL`"),
        ("PUTVAL h/p N:1", "byte 7: expected `HOST/PLUGIN/TYPE`"),
        ("PUTVAL h/p/load N:1", "byte 18: there are over 100 values, or not as many"),
        ("PUTVAL h/p/t N:1 N:x", "byte 19: expected a number"),
        ("PUTVAL h/p/t interval=1", "byte 23: expected `TIME:VALUE`"),
        (r#"{"values":[1],"dsnames":[],"dstypes":[]}"#, "byte 0: expected 1 to 100 numbers"),
    ] {
        let error = support::error(&decoder, body);
        assert!(error.contains(cause), "{error}");
    }
    check_mutations(&decoder, &[JSON.into(), COMMANDS.into()]);
}
