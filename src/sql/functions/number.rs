//! Arithmetic. It is exact on whole numbers for as long as 64 bits hold the result.

use super::{Function, Outcome, strict, time};
use crate::model::value::Value;
use crate::sql::datum::{Datum, numeric};

#[inline(always)]
fn combine(
    left: Value<'_>,
    right: Value<'_>,
    exact: fn(i64, i64) -> Option<i64>,
    near: fn(f64, f64) -> f64,
) -> Option<Value<'static>> {
    let (left, right) = (numeric(left), numeric(right));
    match left.as_integer().zip(right.as_integer()).and_then(|(left, right)| exact(left, right)) {
        Some(whole) => Some(Value::integer(whole)),
        None => Some(near(left.as_number()?, right.as_number()?) + 0.0)
            .filter(|it| !it.is_nan())
            .map(Value::number),
    }
}

pub fn add(left: Value<'_>, right: Value<'_>) -> Option<Value<'static>> {
    combine(left, right, i64::checked_add, |left, right| left + right)
}

fn give(value: Option<Value<'static>>) -> Outcome {
    value.map(|value| Ok(Datum::Borrowed(value)))
}

fn real(value: Value<'_>) -> Option<f64> {
    numeric(value).as_number()
}

fn map(value: Value<'_>, apply: impl Fn(f64) -> f64) -> Outcome {
    Some(apply(real(value)?)).filter(|it| it.is_finite()).map(|it| Ok(Datum::number(it)))
}

/// Leaves a whole number as it is, which a double might not hold.
fn to_whole(value: Value<'_>, apply: fn(f64) -> f64) -> Outcome {
    value.as_integer().map_or_else(|| map(value, apply), |whole| Some(Ok(Datum::integer(whole))))
}

fn round(arguments: &[Value<'_>], apply: fn(f64) -> f64) -> Outcome {
    match arguments.get(1).map_or(Some(0), |digits| digits.as_integer())? {
        ..-300 => map(arguments[0], |_| 0.0),
        digits @ -300..0 => {
            map(arguments[0], |it| apply(it / 10f64.powi(-digits as i32)) * 10f64.powi(-digits as i32))
        }
        digits @ 1..=15 if real(arguments[0])?.fract() != 0.0 => {
            map(arguments[0], |it| apply(it * 10f64.powi(digits as i32)) / 10f64.powi(digits as i32))
        }
        0 => to_whole(arguments[0], apply),
        _ => to_whole(arguments[0], |it| it),
    }
}

fn divide(arguments: &[Value<'_>], exact: fn(i64, i64) -> Option<i64>, near: fn(f64, f64) -> f64) -> Outcome {
    give(combine(arguments[0], arguments[1], exact, near).filter(|_| real(arguments[1]) != Some(0.0)))
}

/// The number that a value stands for in a `CAST`.
pub fn parsed(value: Value<'_>) -> Option<Value<'static>> {
    match value {
        Value::Date { millis, .. } => Some(Value::integer(millis)),
        Value::String(_) => {
            let text = value.as_str()?.trim();
            text.parse()
                .map(Value::integer)
                .ok()
                .or_else(|| text.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::number))
        }
        _ => add(value, Value::Int32(0)),
    }
}

pub const PLUS: Function = strict("+", 2..=2, |it| match it[0] {
    Value::Date { .. } => time::shift(it[0], it[1].as_integer()?),
    _ => give(add(it[0], it[1])),
});

pub static FUNCTIONS: &[Function] = &[
    PLUS,
    #[cfg(feature = "tablestore")]
    strict("as:double", 1..=1, |it| give(it[0].as_number().map(Value::Double))),
    #[cfg(feature = "tablestore")]
    strict("as:bigint", 1..=1, |it| {
        give(it[0].as_integer().or(it[0].as_number().map(|it| it as i64)).map(Value::Int64))
    }),
    strict("-", 2..=2, |it| match (it[0], it[1]) {
        (Value::Date { millis: left, .. }, Value::Date { millis: right, .. }) => {
            Some(Ok(Datum::integer(left - right)))
        }
        (Value::Date { .. }, millis) => time::shift(it[0], millis.as_integer()?.checked_neg()?),
        (left, right) => give(combine(left, right, i64::checked_sub, |left, right| left - right)),
    }),
    strict("*", 2..=2, |it| give(combine(it[0], it[1], i64::checked_mul, |left, right| left * right))),
    strict("/", 2..=2, |it| {
        divide(
            it,
            |left, right| left.checked_div(right).filter(|it| it * right == left),
            |left, right| left / right,
        )
    }),
    strict("div", 2..=2, |it| divide(it, i64::checked_div, |left, right| (left / right).trunc())),
    strict("% mod", 2..=2, |it| divide(it, i64::checked_rem, |left, right| left % right)),
    strict("abs", 1..=1, |it| give(combine(it[0], it[0], |it, _| it.checked_abs(), |it, _| it.abs()))),
    strict("sign", 1..=1, |it| map(it[0], |it| if it == 0.0 { it } else { it.signum() })),
    strict("ceil ceiling", 1..=1, |it| to_whole(it[0], f64::ceil)),
    strict("floor", 1..=1, |it| to_whole(it[0], f64::floor)),
    strict("round", 1..=2, |it| round(it, f64::round)),
    strict("truncate trunc", 1..=2, |it| round(it, f64::trunc)),
    strict("sqrt", 1..=1, |it| map(it[0], f64::sqrt)),
    strict("exp", 1..=1, |it| map(it[0], f64::exp)),
    strict("ln", 1..=1, |it| map(it[0], f64::ln)),
    strict("log10", 1..=1, |it| map(it[0], f64::log10)),
    strict("log2", 1..=1, |it| map(it[0], f64::log2)),
    strict("pow power", 2..=2, |it| real(it[1]).and_then(|power| map(it[0], |base| base.powf(power)))),
    strict("as_number", 1..=1, |it| give(parsed(it[0]))),
    strict("as_integer", 1..=1, |it| to_whole(parsed(it[0])?, f64::trunc)),
];
