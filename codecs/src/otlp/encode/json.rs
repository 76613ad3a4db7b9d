//! The text of a JSON log as fields.
//!
//! It does not go through the event's own values, which round a long number and keep only the last
//! value of a repeated name. The decoder has checked the text, so this only finds its parts.

use std::{borrow::Cow, collections::HashMap};

use opentelemetry_proto::tonic::common::v1::{
    AnyValue, ArrayValue, KeyValueList, any_value::Value as Any,
};

use super::field::{Field, FieldValue};
use crate::{
    event::{Clue, Meaning},
    scan::Specials,
};

/// Two bytes of JSON can make a value of a hundred in memory, so their number has a limit.
const MAX_VALUES: usize = 250_000;

/// Enough for most logs and the attributes that they gain, so that the list need not grow.
const USUAL_FIELDS: usize = 16;

/// A double holds every decimal number with this many significant digits, if it is in range.
const SURE_DIGITS: usize = f64::DIGITS as usize;

/// The members of the object `text`, or `None` if it has too many values. `meaning` gets each too.
pub(super) fn members<'a>(text: &'a str, meaning: &mut Meaning<'a>) -> Option<Vec<Field<'a>>> {
    let mut reader =
        JsonReader { text, at: 0, specials: Specials::default(), values_left: MAX_VALUES };
    reader.token()?;
    reader.object(Vec::with_capacity(USUAL_FIELDS), Some(meaning))
}

struct JsonReader<'a> {
    text: &'a str,
    at: usize,
    specials: Specials,
    values_left: usize,
}

impl<'a> JsonReader<'a> {
    /// Steps over white space and separators, and looks at what follows.
    #[inline(always)]
    fn token(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                ..=b' ' | b',' | b':' => self.at += 1,
                token => return Some(token),
            }
        }
    }

    fn object(
        &mut self,
        mut members: Vec<Field<'a>>,
        mut meaning: Option<&mut Meaning<'a>>,
    ) -> Option<Vec<Field<'a>>> {
        self.at += 1;
        while self.token()? != b'}' {
            let name = self.string()?;
            self.token()?;
            let (start, value) = (self.at, self.value()?);
            if let Some(meaning) = &mut meaning {
                meaning.add(&name, Clue::Json(&self.text.as_bytes()[start..self.at]));
            }
            members.push(Field::new(name, value));
        }
        self.at += 1;
        Some(if may_repeat(&members) { gather_repeats(members) } else { members })
    }

    fn array(&mut self) -> Option<Vec<AnyValue>> {
        let mut values = Vec::new();
        self.at += 1;
        while self.token()? != b']' {
            values.push(self.value()?.into());
        }
        self.at += 1;
        Some(values)
    }

    #[inline(always)]
    fn value(&mut self) -> Option<FieldValue<'a>> {
        self.values_left = self.values_left.checked_sub(1)?;
        let value = match self.token()? {
            b'"' => return self.string().map(FieldValue::Text),
            b'{' => {
                let members = self.object(Vec::new(), None)?.into_iter();
                Any::KvlistValue(KeyValueList { values: members.map(Into::into).collect() })
            }
            b'[' => Any::ArrayValue(ArrayValue { values: self.array()? }),
            _ => match self.literal()? {
                "null" => return Some(FieldValue::Other(AnyValue::default())),
                "true" => Any::BoolValue(true),
                "false" => Any::BoolValue(false),
                digits => number(digits),
            },
        };
        Some(value.into())
    }

    #[inline(always)]
    fn literal(&mut self) -> Option<&'a str> {
        let rest = self.text.get(self.at..)?;
        let length = rest.bytes().position(|byte| matches!(byte, 0..=b' ' | b',' | b']' | b'}'))?;
        self.at += length;
        rest.get(..length)
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Cow<'a, str>> {
        let (bytes, start, mut has_escapes) = (self.text.as_bytes(), self.at, false);
        let mut end = self.specials.next(bytes, start + 1);
        while *bytes.get(end)? != b'"' {
            (end, has_escapes) = (self.specials.next(bytes, end + 2), true);
        }
        self.at = end + 1;
        if has_escapes {
            return serde_json::from_str(self.text.get(start..self.at)?).ok().map(Cow::Owned);
        }
        self.text.get(start + 1..end).map(Cow::Borrowed)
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
fn may_repeat(members: &[Field]) -> bool {
    const FEW: usize = 64;
    let mut seen = 0_u128;
    members.len() > FEW
        || members.iter().enumerate().any(|(index, Field { name: key, .. })| {
            let ends = key.bytes().next().zip(key.bytes().last()).unwrap_or_default();
            let bit = 1 << ((key.len() * 29 + usize::from(ends.0) * 7 + usize::from(ends.1)) % 128);
            let is_suspect = seen & bit != 0;
            seen |= bit;
            is_suspect && members[..index].iter().any(|earlier| earlier.name == *key)
        })
}

/// OTLP allows a key only once, so the values of a repeated name become an array.
fn gather_repeats(members: Vec<Field>) -> Vec<Field> {
    let (mut positions, mut gathered) = (HashMap::new(), Vec::<(Field, Vec<AnyValue>)>::new());
    for member in members {
        let position = *positions.entry(member.name.clone()).or_insert(gathered.len());
        match gathered.get_mut(position) {
            Some((_, later_values)) => later_values.push(member.value.into()),
            None => gathered.push((member, Vec::new())),
        }
    }
    let members = gathered.into_iter().map(|(first, mut values)| {
        if values.is_empty() {
            return first;
        }
        values.insert(0, first.value.into());
        Field::new(first.name, Any::ArrayValue(ArrayValue { values }))
    });
    members.collect()
}
