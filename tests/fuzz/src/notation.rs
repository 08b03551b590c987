//! Values as text in which nothing is malformed, so that no mutation is wasted on a length or a bracket.
//!
//! `[word "two words" 1 1.5 1n @1000 #00ff /pattern { name: null }]` has a string twice, numbers, a bigint,
//! a date, bytes, a pattern and an object.

use tabletide::model::value::{Owned, Value};

const DEEPEST: usize = 200;

pub fn values(text: impl AsRef<[u8]>) -> Vec<Owned> {
    list(&mut &*String::from_utf8_lossy(text.as_ref()), 0)
}

pub fn value(text: impl AsRef<[u8]>) -> Owned {
    values(text).into_iter().next().unwrap_or(Value::Absent.into())
}

fn is_space(letter: char) -> bool {
    letter.is_ascii_whitespace() || letter == ':'
}

fn list(text: &mut &str, depth: usize) -> Vec<Owned> {
    let mut items = Vec::new();
    loop {
        let start = text.trim_start_matches(is_space);
        let mut letters = start.chars();
        let first = letters.next();
        *text = letters.as_str();
        items.push(match first {
            None | Some(']' | '}') => return items,
            Some('[') if depth < DEEPEST => Owned::array(list(text, depth + 1)),
            Some('{') if depth < DEEPEST => {
                let fields = list(text, depth + 1);
                Owned::object(fields.chunks_exact(2).map(|pair| (name(&pair[0]), pair[1].clone())))
            }
            Some('[' | '{') => continue,
            Some('"') => {
                let (quoted, rest) = text.split_once('"').unwrap_or((text, ""));
                *text = rest;
                Owned::text(quoted)
            }
            Some(_) => {
                let end = start.find(|letter| is_space(letter) || "[]{}".contains(letter));
                let word;
                (word, *text) = start.split_at(end.unwrap_or(start.len()));
                special(word).unwrap_or_else(|| Owned::text(word))
            }
        });
    }
}

fn name(value: &Owned) -> String {
    let value = value.value();
    value.as_integer().map_or_else(|| value.as_str().unwrap_or_default().into(), |number| number.to_string())
}

fn special(word: &str) -> Option<Owned> {
    Some(match (word, word.split_at_checked(1)?) {
        ("null", _) => Value::Null.into(),
        ("undefined", _) => Value::Absent.into(),
        ("true" | "false", _) => Value::Bool(word == "true").into(),
        (_, ("@", millis)) => Value::Date { millis: millis.parse().ok()?, ticks: 0 }.into(),
        (_, ("/", pattern)) => Value::Pattern(pattern.as_bytes()).into(),
        (_, ("#", digits)) => {
            let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
            Value::Binary(&(0..digits.len()).step_by(2).filter_map(byte).collect::<Vec<_>>()).into()
        }
        _ => {
            let bigint = word.trim_end_matches('n').parse().ok().map(Value::Int64);
            word.parse().ok().map(Value::Int32).or(bigint).or(word.parse().ok().map(Value::Double))?.into()
        }
    })
}
