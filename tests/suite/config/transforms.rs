use super::*;

/// The sink takes `last`, and the transforms start on line 4.
fn with_transforms(transforms: &str) -> String {
    format!(
        "sources: {{in: {{type: amqp, connection_string: 'amqp://localhost'}}}}\n\
         sinks: {{out: {{type: stdout, inputs: [last]}}}}\n\
         transforms:\n  {}\n",
        transforms.replace('\n', "\n  "),
    )
}

fn remap(name: &str, inputs: &str) -> String {
    format!("{name}: {{type: remap, inputs: [{inputs}], source: .a = 1}}\n")
}

#[test]
fn transforms_load_in_any_order_and_in_vectors_forms() {
    for transforms in [
        remap("last", "first") + &remap("first", "in"),
        remap("last", "'*'"),
        "last: {type: Remap, inputs: [in], source: ., drop_on_error: true, drop_on_abort: true}"
            .into(),
        "last: {type: filter, inputs: [in], condition: {type: vrl, source: .a == 1}}".into(),
        "last: {type: filter, inputs: [in.logs], condition: true}".into(),
    ] {
        load(with_transforms(&transforms)).unwrap();
    }
}

#[test]
fn a_fault_in_a_transform_is_named() {
    let last = |keys: &str| format!("last: {{inputs: [in], {keys}}}");
    for (transforms, key, remedy) in [
        (remap("last", "inn"), "last.inputs.0", "did you mean `in`"),
        (remap("last", "last"), "last.inputs.0", "unknown input"),
        (remap("last", "in, in.refused"), "last.inputs.1", "only a sink"),
        (remap("spare", "in") + &remap("last", "in"), "spare", "no sink takes `spare`"),
        (remap("in", "in") + &remap("last", "in"), "in", "given twice"),
        (remap("a", "in, b") + &remap("last", "a") + &remap("b", "last"), "a.inputs", "come back"),
        (last("type: lua"), "last.type", "use `remap` or `filter`"),
        (last("type: remap"), "last", "either `source` or `file`"),
        (last("type: remap, source: .a = nothing()"), "last.source", "line 1, column 6"),
        (last("type: remap, file: missing.vrl"), "last.file", "missing.vrl"),
        (last("type: remap, source: ., drop_on_error: false"), "last.drop_on_error", "quarantine"),
        (last("type: filter, condition: .a"), "last.condition", "true or false"),
    ] {
        assert_refused(&with_transforms(&transforms), 4, &format!("transforms.{key}"), remedy);
    }
    let text = with_transforms(&remap("last", "in.metrics"));
    assert_refused(&text, 1, "sources.in", "no sink takes `in.logs`");
}
