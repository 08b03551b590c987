//! Works out a CSV column's type from all of its values. It is text unless every one says otherwise.

use super::scalar::{self, Habits, Type};
use crate::error;
use crate::model::Result;
use crate::model::error::quoted;
use crate::model::value::Owned;

/// A kind of value that can be read in two ways: with a point or a comma, or month or day first.
#[derive(Clone)]
struct Readings {
    possible: [bool; 2],
    /// The first line and text that the two disagree on.
    doubt: Option<(usize, String)>,
}

impl Readings {
    const OPEN: Self = Self { possible: [true; 2], doubt: None };

    fn add<T: PartialEq>(&mut self, line: usize, text: &str, read: impl Fn(bool) -> Option<T>) {
        let values = [0, 1].map(|way| self.possible[way].then(|| read(way == 1)).flatten());
        self.possible = [0, 1].map(|way| values[way].is_some());
        if self.possible == [true; 2] && values[0] != values[1] && self.doubt.is_none() {
            self.doubt = Some((line, text.to_owned()));
        }
    }

    fn is_possible(&self) -> bool {
        self.possible != [false; 2]
    }

    /// The one way that fits, if only one does.
    fn evidence(&self) -> Option<bool> {
        (self.possible[0] != self.possible[1]).then_some(self.possible[1])
    }

    fn settle(&self, elsewhere: Option<bool>, remedy: &str) -> Result<bool> {
        match (self.evidence().or(elsewhere), &self.doubt) {
            (None, Some((line, text))) => {
                Err(error!(InvalidValue, "{} can be read in two ways; {remedy}", quoted(text)).on_line(*line))
            }
            (way, _) => Ok(way.unwrap_or(false)),
        }
    }
}

/// What the caller, or the rest of the file, says about [`Habits`].
#[derive(Clone, Copy, Default)]
pub struct Leanings {
    pub has_decimal_comma: Option<bool>,
    pub is_day_first: Option<bool>,
}

impl Leanings {
    /// What the columns agree on, where `self` is silent.
    pub fn or_from<'a>(self, columns: impl Iterator<Item = &'a Guess> + Clone) -> Self {
        let agreed = |pick: fn(&Guess) -> &Readings| {
            let mut ways = columns.clone().filter_map(|column| pick(column).evidence());
            ways.next().filter(|&first| ways.all(|way| way == first))
        };
        Self {
            has_decimal_comma: self.has_decimal_comma.or(agreed(|column| &column.number)),
            is_day_first: self.is_day_first.or(agreed(|column| &column.date)),
        }
    }
}

#[derive(Clone)]
pub struct Guess {
    values: usize,
    may_be_boolean: bool,
    number: Readings,
    date: Readings,
}

impl Default for Guess {
    fn default() -> Self {
        Self { values: 0, may_be_boolean: true, number: Readings::OPEN, date: Readings::OPEN }
    }
}

impl Guess {
    /// For a caller that has said how numbers or dates are spelt.
    pub fn given(leanings: Leanings) -> Self {
        let only =
            |way: Option<bool>| Readings { possible: [way != Some(true), way != Some(false)], doubt: None };
        Self {
            number: only(leanings.has_decimal_comma),
            date: only(leanings.is_day_first),
            ..Self::default()
        }
    }

    /// `known` is the column's type, if the caller has named it.
    pub fn add(&mut self, line: usize, text: &str, known: Option<Type>) {
        let text = text.trim();
        self.values += 1;
        self.may_be_boolean &= scalar::boolean(text).is_some();
        self.number.add(line, text, |has_decimal_comma| {
            let habits = Habits { has_decimal_comma, is_day_first: false };
            match known {
                Some(kind @ (Type::Number | Type::Double | Type::Bigint)) => kind.parse(text, habits).ok(),
                Some(_) => None,
                None => scalar::sure_number(text, habits)
                    .map(|number| crate::model::value::Value::Double(number).into()),
            }
        });
        self.date.add(line, text, |is_day_first| {
            let habits = Habits { has_decimal_comma: false, is_day_first };
            scalar::date(text, habits)
                .filter(|_| known.is_none_or(|kind| kind == Type::Date))
                .map(Owned::from)
        });
    }

    pub fn kind(&self) -> Type {
        match self {
            Self { values: 0, .. } => Type::String,
            Self { may_be_boolean: true, .. } => Type::Boolean,
            _ if self.number.is_possible() => Type::Number,
            _ if self.date.is_possible() => Type::Date,
            _ => Type::String,
        }
    }

    /// A way that fits all the values so far, if any does.
    pub fn likely_habits(&self) -> Habits {
        Habits {
            has_decimal_comma: self.number.evidence() == Some(true),
            is_day_first: self.date.evidence() == Some(true),
        }
    }

    /// In a file with commas or tabs between its fields, `1.234` has a decimal point.
    pub fn habits(&self, leanings: Leanings, delimiter: u8) -> Result<Habits> {
        let is_plain =
            delimiter != b';' && self.number.doubt.as_ref().is_some_and(|doubt| !doubt.1.contains(','));
        let settle = |readings: &Readings, elsewhere, remedy| match readings.is_possible() {
            true => readings.settle(elsewhere, remedy),
            false => Ok(false),
        };
        let mark = leanings.has_decimal_comma.or(is_plain.then_some(false));
        Ok(Habits {
            has_decimal_comma: settle(&self.number, mark, "give the decimal mark, \".\" or \",\"")?,
            is_day_first: settle(
                &self.date,
                leanings.is_day_first,
                "give the date order, day or month first",
            )?,
        })
    }
}
