//! Translates a JMS selector into RabbitMQ's SQL, which has no `BETWEEN` and accepts fewer
//! spellings.
//!
//! Anything else passes through unchanged, and the broker checks the result.
//!
//! One difference remains: dividing integers with `/` keeps the fraction, where JMS drops it.

use regex::Regex;

/// JMS takes these in any case, and RabbitMQ only in capitals.
const KEYWORDS: [&str; 11] =
    ["AND", "OR", "NOT", "BETWEEN", "LIKE", "ESCAPE", "IN", "IS", "NULL", "TRUE", "FALSE"];

/// Plain names in JMS, which RabbitMQ takes only in brackets.
const RESERVED: [&str; 7] = ["DATE", "EXISTS", "LEFT", "LOWER", "RIGHT", "SUBSTRING", "UPPER"];

/// Text in quotes, a name in brackets, a number with a signed exponent, a word, or any other
/// character; each with the spaces in front of it.
const TOKEN: &str = r#"(\s*)('[^']*'|"[^"]*"|\[(?:[^\]]|\]\])*\]|[\d.]+[eE][-+]\w+|[\w$.]+|\S)"#;

pub(super) fn as_sql(selector: &str) -> String {
    let pattern = Regex::new(TOKEN).expect("the pattern is valid");
    let tokens =
        pattern.captures_iter(selector).map(|token| token[1].to_owned() + &spell(&token[2]));
    let tokens = Vec::from_iter(tokens);
    let (mut rest, mut sql) = (tokens.as_slice(), Vec::new());
    while let Some(token) = rest.split_off_first() {
        if token.trim() == "BETWEEN"
            && let Some((low, high)) = take_bounds(&mut rest)
        {
            let is_negated = sql.pop_if(|last: &mut String| last.trim() == "NOT").is_some();
            let start = sql.len() - operand_length(sql.iter().rev(), ")", "(");
            let value = sql.split_off(start).concat();
            let [value, low, high] = [&value, &low, &high].map(|operand| operand.trim());
            sql.push(match is_negated {
                true => format!(" ({value} < {low} OR {value} > {high})"),
                false => format!(" ({value} >= {low} AND {value} <= {high})"),
            });
        } else {
            sql.push(token.clone());
        }
    }
    sql.concat().trim_start().into()
}

fn spell(token: &str) -> String {
    let capitals = token.to_ascii_uppercase();
    if KEYWORDS.contains(&capitals.as_str()) {
        return capitals;
    }
    if token.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return spell_number(&capitals).unwrap_or_else(|| token.into());
    }
    let is_name = token.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '$');
    let is_plain = token.is_ascii() && !token.starts_with('_') && !token.contains('$');
    match is_name && (!is_plain || RESERVED.contains(&capitals.as_str())) {
        true => format!("[{token}]"),
        false => token.into(),
    }
}

/// JMS has Java's literals, such as `57L`, `0x1F`, `017`, `7.`, `.5f` and `7e3`.
/// `None` if it needs no change.
fn spell_number(token: &str) -> Option<String> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let integer = token.strip_suffix('L').unwrap_or(token);
    let hexadecimal = integer.strip_prefix("0X").map(|digits| (digits, 16));
    if let Some((digits, radix)) = hexadecimal.or(integer.strip_prefix('0').map(|rest| (rest, 8)))
        && let Ok(number) = u64::from_str_radix(digits, radix)
    {
        return Some(number.cast_signed().to_string());
    }
    if token.split('.').all(is_digits) {
        return None;
    }
    if integer != token {
        return Some(integer.into());
    }
    // Seventeen digits give back the same number.
    Some(format!("{:.16E}", token.trim_end_matches(['F', 'D']).parse::<f64>().ok()?))
}

/// Takes `LOW AND HIGH` off the front.
fn take_bounds(tokens: &mut &[String]) -> Option<(String, String)> {
    let (low, rest) = tokens.split_at(operand_length(tokens.iter(), "(", ")"));
    let (_, rest) = rest.split_first().filter(|(token, _)| token.trim() == "AND")?;
    let (high, rest) = rest.split_at(operand_length(rest.iter(), "(", ")"));
    *tokens = rest;
    Some((low.concat(), high.concat()))
}

/// How many of these tokens are one arithmetic expression.
fn operand_length<'a>(tokens: impl Iterator<Item = &'a String>, open: &str, close: &str) -> usize {
    let mut depth = 0;
    let is_inside = |token: &&str| {
        depth += i32::from(*token == open) - i32::from(*token == close);
        // An expanded `BETWEEN` is one token. It may not be an operand, since repeated expansion
        // would take exponential memory.
        let is_expanded = token.starts_with('(') && token.len() > 1;
        depth >= 0 && !is_expanded && !KEYWORDS.contains(token)
    };
    tokens.map(|token| token.trim()).take_while(is_inside).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_rabbitmq_lacks_is_rewritten() {
        for (selector, want) in [
            ("a='it''s or' or b is not null", "a='it''s or' OR b IS NOT NULL"),
            ("_a = 57L and date <> 1.5", "[_a] = 57 AND [date] <> 1.5"),
            ("not (a + 1) between -2 and b or c", "NOT ((a + 1) >= -2 AND (a + 1) <= b) OR c"),
            ("(a not between 1 and (2))", "( (a < 1 OR a > (2)))"),
            ("a BETWEEN 1", "a BETWEEN 1"),
            ("p.to = \"x or\" AND [a]] in] >= 1", "p.to = \"x or\" AND [a]] in] >= 1"),
            ("a in (0x1F, 0XaL, 010, 0, 0L, 00, 0.5)", "a IN (31, 10, 8, 0, 0, 0, 0.5)"),
        ] {
            assert_eq!(as_sql(selector), want);
        }
    }

    #[test]
    fn a_chain_of_betweens_grows_in_proportion() {
        let selector = "a".to_owned() + &" BETWEEN 1 AND 2".repeat(100);
        assert!(as_sql(&selector).len() < 2 * selector.len());
    }
}
