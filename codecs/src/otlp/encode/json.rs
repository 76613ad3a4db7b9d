//! The text of a JSON log as attributes.
//!
//! It does not go through the event's own values, which round a long number and keep only the last
//! value of a repeated name. The decoder has checked the text, so this only finds its parts.

use std::collections::HashMap;

use opentelemetry_proto::tonic::common::v1::{
    AnyValue, ArrayValue, KeyValue, KeyValueList, any_value::Value as Any,
};

use crate::scan::plain_prefix;

/// Two bytes of JSON can make a value of a hundred in memory, so their number has a limit.
const MAX_VALUES: usize = 250_000;

/// Enough for most logs and the attributes that they gain, so that the list need not grow.
const USUAL_FIELDS: usize = 16;

/// A double holds every decimal number with this many significant digits, if it is in range.
const SURE_DIGITS: usize = f64::DIGITS as usize;

/// The members of the object `text`, or `None` if it has too many values.
pub(super) fn members(text: &str) -> Option<Vec<KeyValue>> {
    let mut reader = JsonReader { rest: text, values_left: MAX_VALUES };
    reader.token()?;
    reader.object(Vec::with_capacity(USUAL_FIELDS))
}

struct JsonReader<'a> {
    rest: &'a str,
    values_left: usize,
}

impl JsonReader<'_> {
    /// Steps over white space and separators, and looks at what follows.
    #[inline(always)]
    fn token(&mut self) -> Option<u8> {
        let is_token = |byte: u8| byte > b' ' && byte != b',' && byte != b':';
        self.skip(self.rest.bytes().position(is_token)?)?;
        self.rest.bytes().next()
    }

    #[inline(always)]
    fn skip(&mut self, bytes: usize) -> Option<()> {
        self.rest = self.rest.get(bytes..)?;
        Some(())
    }

    fn object(&mut self, mut members: Vec<KeyValue>) -> Option<Vec<KeyValue>> {
        self.skip(1)?;
        while self.token()? != b'}' {
            let (key, value) = (self.string()?, self.value()?);
            members.push(KeyValue { key, value: Some(value), ..KeyValue::default() });
        }
        self.skip(1)?;
        Some(if may_repeat(&members) { gather_repeats(members) } else { members })
    }

    fn array(&mut self) -> Option<Vec<AnyValue>> {
        let mut values = Vec::new();
        self.skip(1)?;
        while self.token()? != b']' {
            values.push(self.value()?);
        }
        self.skip(1)?;
        Some(values)
    }

    #[inline(always)]
    fn value(&mut self) -> Option<AnyValue> {
        self.values_left = self.values_left.checked_sub(1)?;
        let value = match self.token()? {
            b'"' => Any::StringValue(self.string()?),
            b'{' => Any::KvlistValue(KeyValueList { values: self.object(Vec::new())? }),
            b'[' => Any::ArrayValue(ArrayValue { values: self.array()? }),
            b't' => self.skip("true".len()).map(|()| Any::BoolValue(true))?,
            b'f' => self.skip("false".len()).map(|()| Any::BoolValue(false))?,
            b'n' => return self.skip("null".len()).map(|()| AnyValue::default()),
            _ => {
                let ends = |byte: u8| byte <= b' ' || matches!(byte, b',' | b']' | b'}');
                let literal;
                (literal, self.rest) =
                    self.rest.split_at_checked(self.rest.bytes().position(ends)?)?;
                number(literal)
            }
        };
        Some(AnyValue { value: Some(value) })
    }

    #[inline(always)]
    fn string(&mut self) -> Option<String> {
        let (bytes, mut end, mut has_escapes) = (self.rest.as_bytes(), 1, false);
        loop {
            end += plain_prefix(bytes.get(end..)?);
            if *bytes.get(end)? == b'"' {
                break;
            }
            (end, has_escapes) = (end + 2, true);
        }
        let quoted;
        (quoted, self.rest) = self.rest.split_at_checked(end + 1)?;
        if has_escapes {
            serde_json::from_str(quoted).ok()
        } else {
            quoted.get(1..end).map(Into::into)
        }
    }
}

/// An integer or a double if that holds the number, and otherwise its text.
fn number(literal: &str) -> Any {
    if let Ok(integer) = literal.parse() {
        return Any::IntValue(integer);
    }
    let is_integer = !literal.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E'));
    match literal.parse() {
        Ok(double) if !is_integer && holds(double, literal) => Any::DoubleValue(double),
        _ => Any::StringValue(literal.into()),
    }
}

/// Whether printing `double` can give the digits of `literal` back.
fn holds(double: f64, literal: &str) -> bool {
    if literal.len() <= SURE_DIGITS && double.is_normal() {
        return true;
    }
    let digits = significant_digits(literal);
    let prints = |text: String| significant_digits(&text) == digits;
    prints(format!("{double:e}"))
        || (1..=usize::from(u16::MAX)).contains(&digits.len())
            && prints(format!("{double:.*e}", digits.len() - 1))
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').into()
}

/// Rules out a repeated name in most objects, without hashing every name in full.
fn may_repeat(members: &[KeyValue]) -> bool {
    const FEW: usize = 64;
    let mut seen = 0_u128;
    members.len() > FEW
        || members.iter().enumerate().any(|(index, KeyValue { key, .. })| {
            let ends = key.bytes().next().zip(key.bytes().last()).unwrap_or_default();
            let bit = 1 << ((key.len() * 29 + usize::from(ends.0) * 7 + usize::from(ends.1)) % 128);
            let is_suspect = seen & bit != 0;
            seen |= bit;
            is_suspect && members[..index].iter().any(|earlier| earlier.key == *key)
        })
}

/// OTLP allows a key only once, so the values of a repeated name become an array.
fn gather_repeats(members: Vec<KeyValue>) -> Vec<KeyValue> {
    let (mut positions, mut gathered) = (HashMap::new(), Vec::<(String, Vec<AnyValue>)>::new());
    for KeyValue { key, value, .. } in members {
        let position = *positions.entry(key).or_insert_with_key(|key| {
            gathered.push((key.clone(), Vec::with_capacity(1)));
            gathered.len() - 1
        });
        gathered[position].1.extend(value);
    }
    let member = |(key, mut values): (String, Vec<AnyValue>)| {
        let value = match values.len() {
            1 => values.pop(),
            _ => Some(AnyValue { value: Some(Any::ArrayValue(ArrayValue { values })) }),
        };
        KeyValue { key, value, ..KeyValue::default() }
    };
    gathered.into_iter().map(member).collect()
}
