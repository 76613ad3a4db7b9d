//! Configured arguments and headers as an AMQP table.

use lapin::types::{AMQPValue, FieldTable};
use serde_json::Value;

use crate::config::Arguments;

pub(crate) fn field_table(arguments: &Arguments) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in arguments {
        table.insert(name.as_str().into(), field_value(value));
    }
    table
}

fn field_value(value: &Value) -> AMQPValue {
    match value {
        Value::Null => AMQPValue::Void,
        Value::Bool(flag) => AMQPValue::Boolean(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => AMQPValue::LongLongInt(integer),
            None => AMQPValue::Double(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => AMQPValue::LongString(text.as_str().into()),
        Value::Array(items) => {
            AMQPValue::FieldArray(items.iter().map(field_value).collect::<Vec<_>>().into())
        }
        Value::Object(table) => AMQPValue::FieldTable(field_table(table)),
    }
}
