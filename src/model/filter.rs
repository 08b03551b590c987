//! Predicates over rows, for `where` and for the conditions of writes.

use std::cmp::Ordering;

use regex_lite::Regex;

use super::order;
use super::value::{Owned, Value};

/// Stands for the time of a row's last write. No column has this name.
pub const TIMESTAMP: &str = "";

#[derive(Clone, Debug)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Test(Test),
}

/// Passes every row.
impl Default for Filter {
    fn default() -> Self {
        Self::All(Vec::new())
    }
}

impl Filter {
    /// Collects the filters that must all hold for this one to hold.
    pub fn conjuncts<'a>(&'a self, out: &mut Vec<&'a Filter>) {
        match self {
            Self::All(filters) => filters.iter().for_each(|filter| filter.conjuncts(out)),
            other => out.push(other),
        }
    }

    pub fn each_test<'a>(&'a self, visit: &mut dyn FnMut(&'a Test)) {
        match self {
            Self::All(filters) | Self::Any(filters) => filters.iter().for_each(|each| each.each_test(visit)),
            Self::Not(filter) => filter.each_test(visit),
            Self::Test(test) => visit(test),
        }
    }

    /// The number of tests and operands.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.each_test(&mut |test| {
            size += test.predicates.iter().map(|each| each.operands().len().max(1)).sum::<usize>()
        });
        size
    }

    /// Whether a row that fails could come to pass by losing cells.
    pub fn gains_by_loss(&self) -> bool {
        match self {
            Self::All(filters) | Self::Any(filters) => filters.iter().any(Self::gains_by_loss),
            Self::Not(_) => true,
            Self::Test(test) => test.accepts_missing(),
        }
    }

    /// Whether every row that passes is sure to have `column`.
    pub fn requires(&self, column: &str) -> bool {
        match self {
            Self::All(filters) => filters.iter().any(|filter| filter.requires(column)),
            Self::Any(filters) => filters.iter().all(|filter| filter.requires(column)),
            Self::Not(_) => false,
            Self::Test(test) => test.column == column && !test.accepts_missing(),
        }
    }
}

/// Predicates that one value of one column must pass together.
#[derive(Clone, Debug, Default)]
pub struct Test {
    pub column: String,
    pub predicates: Vec<Predicate>,
    pub pass_if_missing: bool,
    /// Tries every stored version instead of only the newest.
    pub any_version: bool,
    pub capture: Option<Capture>,
}

impl Test {
    pub fn new(column: &str, predicate: Predicate) -> Self {
        Self { column: column.to_owned(), predicates: vec![predicate], ..Self::default() }
    }

    /// Whether the test is about the column's newest value as it stands, as an index holds it.
    pub fn is_plain(&self) -> bool {
        !self.pass_if_missing && !self.any_version && self.capture.is_none()
    }

    pub fn accepts_missing(&self) -> bool {
        self.pass_if_missing || self.wants_nothing()
    }

    fn wants_nothing(&self) -> bool {
        self.predicates.iter().all(|predicate| matches!(predicate, Predicate::Exists(false)))
    }

    /// The one encoding that a value of the same type must have to pass, if the test comes to that.
    pub fn sole_encoding(&self) -> Option<&[u8]> {
        let [Predicate::Compare(Comparison::Eq, operand)] = &self.predicates[..] else { return None };
        let is_unique = matches!(operand.value(), Value::Int32(_) | Value::String(_) | Value::Bool(_));
        (is_unique && self.is_plain()).then_some(&operand.0)
    }

    /// The lowest and the highest integer that pass, if all between them do and no others.
    pub fn integer_range(&self) -> Option<(i64, i64)> {
        let narrow = |(low, high): (i64, i64), predicate: &Predicate| {
            let Predicate::Compare(comparison, operand) = predicate else { return None };
            let bound = operand.packed().as_int32().filter(|_| self.is_plain())?;
            match comparison {
                Comparison::Gt | Comparison::Gte => {
                    Some((low.max(bound + i64::from(*comparison == Comparison::Gt)), high))
                }
                Comparison::Lt | Comparison::Lte => {
                    Some((low, high.min(bound - i64::from(*comparison == Comparison::Lt))))
                }
                _ => None,
            }
        };
        self.predicates.iter().try_fold((i64::MIN, i64::MAX), narrow).filter(|_| !self.predicates.is_empty())
    }

    pub fn accepts(&self, value: Value<'_>) -> bool {
        match self.capture.as_ref().map_or(Some(value), |capture| capture.extract(value)) {
            Some(value) => self.predicates.iter().all(|predicate| predicate.holds(value)),
            None => self.wants_nothing(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Eq,
    Ne,
    Gt,
    Gte,
    Lt,
    Lte,
}

impl Comparison {
    #[inline]
    pub fn admits(self, ordering: Ordering) -> bool {
        match self {
            Self::Eq => ordering.is_eq(),
            Self::Ne => ordering.is_ne(),
            Self::Gt => ordering.is_gt(),
            Self::Gte => ordering.is_ge(),
            Self::Lt => ordering.is_lt(),
            Self::Lte => ordering.is_le(),
        }
    }

    /// The same with its sides swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Gt => Self::Lt,
            Self::Gte => Self::Lte,
            Self::Lt => Self::Gt,
            Self::Lte => Self::Gte,
            symmetric => symmetric,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Predicate {
    Compare(Comparison, Owned),
    /// Distinct values in rising order: build it with [`Predicate::one_of`].
    In(Vec<Owned>),
    Prefix(Owned),
    Exists(bool),
    Matches(Regex),
    /// The value has one of these [`tag`](super::value::tag)s, for protocols that compare within a type only.
    Tagged(&'static [u8]),
}

impl Predicate {
    pub fn one_of(values: Vec<Owned>) -> Self {
        let by_order: std::collections::BTreeMap<_, _> =
            values.into_iter().map(|value| (order::encoded(value.value()), value)).collect();
        Self::In(by_order.into_values().collect())
    }

    /// The values that a column is compared with.
    pub fn operands(&self) -> &[Owned] {
        match self {
            Self::Compare(_, operand) | Self::Prefix(operand) => std::slice::from_ref(operand),
            Self::In(operands) => operands,
            Self::Exists(_) | Self::Matches(_) | Self::Tagged(_) => &[],
        }
    }

    #[inline]
    fn holds(&self, value: Value<'_>) -> bool {
        match self {
            Self::Compare(comparison, operand) => match order::compare(value, operand.value()) {
                None => *comparison == Comparison::Ne,
                Some(ordering) => comparison.admits(ordering),
            },
            Self::In(operands) => operands
                .binary_search_by(|operand| {
                    let operand = operand.value();
                    order::compare(operand, value)
                        .unwrap_or_else(|| order::rank_of(operand).cmp(&order::rank_of(value)))
                })
                .is_ok(),
            Self::Prefix(operand) => match (value, operand.value()) {
                (Value::String(whole), Value::String(start))
                | (Value::Binary(whole), Value::Binary(start)) => whole.starts_with(start),
                _ => false,
            },
            Self::Exists(wanted) => *wanted,
            Self::Tagged(tags) => tags.contains(&value.tag()),
            Self::Matches(pattern) => value.as_str().is_some_and(|text| pattern.is_match(text)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Cast {
    String,
    Integer,
    Number,
}

/// Takes part of a string, to be compared in the string's place.
#[derive(Clone, Debug)]
pub struct Capture {
    pub pattern: Regex,
    pub cast: Cast,
}

impl Capture {
    #[inline(never)]
    fn extract<'a>(&self, value: Value<'a>) -> Option<Value<'a>> {
        let groups = self.pattern.captures(value.as_str()?)?;
        let text = groups.get(usize::from(groups.len() > 1))?.as_str();
        match self.cast {
            Cast::String => Some(Value::String(text.as_bytes())),
            Cast::Integer => text.parse().ok().map(Value::Int64),
            Cast::Number => text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Double),
        }
    }
}
