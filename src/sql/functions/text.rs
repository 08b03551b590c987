//! Functions of text. They count in code points, from 1.

use std::borrow::Cow;

use super::{Function, MANY, Outcome, lenient, strict};
use crate::error;
use crate::model::value::Value;
use crate::search::{Wild, fits};
use crate::sql::datum::{Datum, as_text, check_size};

/// Matching takes up to the product of the lengths.
const LONGEST_PATTERN: usize = 1024;

fn count(number: usize) -> Outcome {
    Some(Ok(Datum::integer(number as i64)))
}

fn joined<'a>(parts: impl Iterator<Item = Cow<'a, str>>, separator: &str) -> Outcome {
    let mut whole = String::new();
    for (at, part) in parts.enumerate() {
        whole.extend([if at > 0 { separator } else { "" }, &part]);
        if check_size(whole.len()).is_err() {
            break;
        }
    }
    Some(Datum::text(&whole))
}

/// The letters from `start` up to `end`, which count from 0 and may lie outside the text.
fn slice(text: &str, start: i64, end: i64) -> Outcome {
    let offset = |at: i64| {
        text.char_indices().nth(at.clamp(0, text.len() as i64) as usize).map_or(text.len(), |it| it.0)
    };
    Some(Datum::text(&text[offset(start)..offset(end.max(start))]))
}

fn substring(arguments: &[Value<'_>]) -> Outcome {
    let (text, position) = (as_text(arguments[0])?, arguments[1].as_integer()?);
    let start = if position < 0 { text.chars().count() as i64 + position } else { position - 1 };
    let end =
        arguments.get(2).map_or(Some(i64::MAX), |length| Some(start.saturating_add(length.as_integer()?)))?;
    slice(&text, start.min(end), end.max(start))
}

fn trim(arguments: &[Value<'_>], at_start: bool, at_end: bool) -> Outcome {
    let (text, letters) =
        (as_text(arguments[0])?, arguments.get(1).map_or(Some(" ".into()), |&it| as_text(it))?);
    let letters: std::collections::BTreeSet<_> = letters.chars().collect();
    let text = text.trim_start_matches(|it| at_start && letters.contains(&it));
    Some(Datum::text(text.trim_end_matches(|it| at_end && letters.contains(&it))))
}

fn pad(arguments: &[Value<'_>], at_start: bool) -> Outcome {
    let (text, length, filler) =
        (as_text(arguments[0])?, usize::try_from(arguments[1].as_integer()?).ok()?, as_text(arguments[2])?);
    if let Err(error) = check_size(length) {
        return Some(Err(error));
    }
    let filler: String = filler.chars().cycle().take(length.saturating_sub(text.chars().count())).collect();
    slice(&if at_start { filler + &text } else { text.into_owned() + &filler }, 0, length as i64)
}

fn like(arguments: &[Value<'_>]) -> Outcome {
    let (text, given) = (as_text(arguments[0])?, as_text(arguments[1])?);
    if given.len() > LONGEST_PATTERN {
        return Some(Err(error!(LimitExceeded, "a pattern of LIKE takes at most 1,024 bytes")));
    }
    let (escape, mut letters) = (arguments.get(2).and_then(|it| it.as_str()?.chars().next()), given.chars());
    let next = || {
        Some(match letters.next()? {
            letter if Some(letter) == escape => Wild::Letter(letters.next()?.to_ascii_lowercase()),
            '%' => Wild::Any,
            '_' => Wild::One,
            letter => Wild::Letter(letter.to_ascii_lowercase()),
        })
    };
    let pattern: Vec<_> = std::iter::from_fn(next).collect();
    Some(Ok(Datum::truth(Some(fits(&pattern, &text.to_ascii_lowercase())))))
}

pub static FUNCTIONS: &[Function] = &[
    strict("like", 2..=3, like),
    strict("starts_with", 2..=2, |it| {
        Some(Ok(Datum::truth(Some(it[0].as_str()?.starts_with(it[1].as_str()?)))))
    }),
    strict("|| concat", 1..=MANY, |it| {
        joined(it.iter().map(|&part| as_text(part)).collect::<Option<Vec<_>>>()?.into_iter(), "")
    }),
    lenient("concat_ws", 2..=MANY, |it| {
        joined(it[1..].iter().filter_map(|&part| as_text(part)), &as_text(it[0])?)
    }),
    strict("length char_length", 1..=1, |it| match it[0] {
        Value::Binary(bytes) => count(bytes.len()),
        other => count(as_text(other)?.chars().count()),
    }),
    strict("lower lcase", 1..=1, |it| Some(Datum::text(&as_text(it[0])?.to_lowercase()))),
    strict("upper ucase", 1..=1, |it| Some(Datum::text(&as_text(it[0])?.to_uppercase()))),
    strict("reverse", 1..=1, |it| Some(Datum::text(&as_text(it[0])?.chars().rev().collect::<String>()))),
    strict("substr substring", 2..=3, substring),
    strict("left", 2..=2, |it| slice(&as_text(it[0])?, 0, it[1].as_integer()?)),
    strict("right", 2..=2, |it| {
        let text = as_text(it[0])?;
        slice(&text, (text.chars().count() as i64).saturating_sub(it[1].as_integer()?), i64::MAX)
    }),
    strict("trim", 1..=2, |it| trim(it, true, true)),
    strict("ltrim", 1..=2, |it| trim(it, true, false)),
    strict("rtrim", 1..=2, |it| trim(it, false, true)),
    strict("lpad", 3..=3, |it| pad(it, true)),
    strict("rpad", 3..=3, |it| pad(it, false)),
    strict("instr", 2..=2, |it| {
        let text = as_text(it[0])?;
        count(text.find(&*as_text(it[1])?).map_or(0, |at| text[..at].chars().count() + 1))
    }),
    strict("replace", 3..=3, |it| match (as_text(it[0])?, as_text(it[1])?) {
        (text, old) if old.is_empty() => Some(Datum::text(&text)),
        (text, old) => joined(text.split(&*old).map(Cow::from), &as_text(it[2])?),
    }),
    strict("as_text", 1..=1, |it| Some(Datum::text(&as_text(it[0])?))),
];
