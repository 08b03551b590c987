//! `functionScore`: scores that come from a document's values.

use std::f64::consts::LN_10;

use xxhash_rust::xxh64::xxh64;

use super::evaluate::join;
use super::{Fold, Hit, Parser, Query, Scope};
use crate::bail;
use crate::kv::Snapshot;
use crate::model::Result;
use crate::model::parse::{Input, Options};
use crate::model::search::FieldKind;
use crate::search::fields::NUMERIC;
use crate::search::geo::Point;
use crate::search::index::own_field;

const MOST_FUNCTIONS: usize = 32;

pub struct Functions {
    all: Vec<Function>,
    among_them: Fold,
    with_score: Fold,
    least: f64,
    most: f64,
}

struct Function {
    filter: Option<Query>,
    weight: f64,
    source: Source,
}

enum Source {
    One,
    Value {
        field: usize,
        factor: f64,
        modifier: fn(f64) -> f64,
        missing: Option<f64>,
    },
    /// `curve` takes the distance in scales, and the score at one.
    Decay {
        field: usize,
        origin: Origin,
        offset: f64,
        scale: f64,
        decay: f64,
        curve: fn(f64, f64) -> f64,
    },
    Random(u64),
}

enum Origin {
    Number(f64),
    Place(Point),
}

type Modifier = fn(f64) -> f64;
type Curve = fn(f64, f64) -> f64;

const MODIFIERS: [(&str, Modifier); 10] = [
    ("none", |it| it),
    ("log", f64::log10),
    ("log1p", |it| it.ln_1p() / LN_10),
    ("log2p", |it| (it + 2.0).log10()),
    ("ln", f64::ln),
    ("ln1p", f64::ln_1p),
    ("ln2p", |it| (it + 2.0).ln()),
    ("square", |it| it * it),
    ("sqrt", f64::sqrt),
    ("reciprocal", f64::recip),
];
const CURVES: [(&str, Curve); 3] = [
    ("gauss", |scales, decay| decay.powf(scales * scales)),
    ("exp", |scales, decay| decay.powf(scales)),
    ("linear", |scales, decay| (1.0 - scales * (1.0 - decay)).max(0.0)),
];
const FOLDS: [(&str, Fold); 5] = [
    ("multiply", Fold::Multiply),
    ("sum", Fold::Sum),
    ("avg", Fold::Average),
    ("max", Fold::Max),
    ("min", Fold::Min),
];

impl Functions {
    pub const OPTIONS: [&str; 6] = ["query", "functions", "scoreMode", "boostMode", "minScore", "maxScore"];

    pub fn filters(&self) -> impl Iterator<Item = &Query> {
        self.all.iter().filter_map(|function| function.filter.as_ref())
    }

    pub fn parse(parser: &Parser<'_>, options: Options<'_>) -> Result<Self> {
        let all = options.required("functions").list(|function| Function::parse(parser, function))?;
        if all.len() > MOST_FUNCTIONS {
            bail!(LimitExceeded, "functionScore takes at most {MOST_FUNCTIONS} functions");
        }
        let mode = |name, own| {
            options
                .parse(name, |mode| mode.choice(&[&FOLDS[..], &[own]].concat()))
                .map(|it| it.unwrap_or(Fold::Multiply))
        };
        Ok(Self {
            all,
            among_them: mode("scoreMode", ("first", Fold::First))?,
            with_score: mode("boostMode", ("replace", Fold::Last))?,
            least: options.parse("minScore", Input::number)?.unwrap_or(0.0),
            most: options.parse("maxScore", Input::amount)?.unwrap_or(f64::MAX).min(f32::MAX.into()),
        })
    }
}

impl Function {
    fn parse(parser: &Parser<'_>, input: Input<'_>) -> Result<Self> {
        let options =
            input.named("a function").options(&["filter", "weight", "fieldValue", "decay", "random"])?;
        let source = match ["fieldValue", "decay", "random"].map(|name| options.get(name)) {
            [None, None, None] => Source::One,
            [Some(input), None, None] => {
                let options = input.options(&["field", "factor", "modifier", "missing"])?;
                Source::Value {
                    field: parser.field(options, NUMERIC)?.id,
                    factor: options.parse("factor", Input::number)?.unwrap_or(1.0),
                    modifier: options
                        .parse("modifier", |name| name.choice(&MODIFIERS))?
                        .unwrap_or(MODIFIERS[0].1),
                    missing: options.parse("missing", Input::number)?,
                }
            }
            [None, Some(input), None] => {
                decay(parser, input.options(&["field", "curve", "origin", "scale", "offset", "decay"])?)?
            }
            [None, None, Some(input)] => Source::Random(
                input.options(&["seed"])?.required("seed").integer(0..=crate::model::limits::SAFE_INTEGER)?
                    as u64,
            ),
            _ => bail!(InvalidArgument, "a function has at most one of fieldValue, decay and random"),
        };
        Ok(Self {
            filter: options.parse("filter", |it| parser.query(it))?,
            weight: options.parse("weight", Input::amount)?.unwrap_or(1.0),
            source,
        })
    }
}

fn decay(parser: &Parser<'_>, options: Options<'_>) -> Result<Source> {
    let (field, origin) =
        (parser.field(options, &["number", "date", "geoPoint"])?, options.required("origin"));
    let (scale, decay) =
        (options.required("scale").amount()?, options.parse("decay", Input::amount)?.unwrap_or(0.5));
    if scale == 0.0 || decay == 0.0 || decay >= 1.0 {
        bail!(InvalidArgument, "scale must be above 0, and decay between 0 and 1");
    }
    Ok(Source::Decay {
        field: field.id,
        origin: if *field.kind == FieldKind::GeoPoint {
            Origin::Place(Point::parse(origin)?)
        } else {
            Origin::Number(field.number(origin).or_else(|error| origin.number().or(Err(error)))?)
        },
        offset: options.parse("offset", Input::amount)?.unwrap_or(0.0),
        scale,
        decay,
        curve: options.parse("curve", |name| name.choice(&CURVES))?.unwrap_or(CURVES[0].1),
    })
}

impl<S: Snapshot> Scope<'_, S> {
    /// `None` for a hit that the function does not apply to.
    async fn values_of(&self, function: &Function, hits: &[Hit]) -> Result<Vec<Option<f64>>> {
        let documents = hits.iter().map(|hit| hit.document);
        let mut values: Vec<Option<f64>> = match function.source {
            Source::One => documents.map(|_| Some(1.0)).collect(),
            Source::Value { field, factor, modifier, missing } => {
                let column = self.segment.column(field).await?;
                documents
                    .map(|it| column.first(it).or(missing).map(|value| modifier(factor * value)))
                    .collect()
            }
            Source::Decay { field, ref origin, offset, scale, decay, curve } => {
                let column = self.segment.column(field).await?;
                let distance = |document| match origin {
                    Origin::Number(origin) => {
                        Fold::Min.of(column.values(document).map(|value| (value - origin).abs()))
                    }
                    Origin::Place(origin) => {
                        Fold::Min.of(column.points(document).map(|point| origin.meters_to(point)))
                    }
                };
                documents
                    .map(|it| {
                        Some(distance(it).map_or(1.0, |far| curve((far - offset).max(0.0) / scale, decay)))
                    })
                    .collect()
            }
            Source::Random(seed) => {
                let mut by_row = Vec::new();
                self.segment
                    .each_term(own_field::KEY, &[], &mut |_, key| {
                        by_row.push((xxh64(key, seed) >> 40) as f64 / f64::from(1 << 24))
                    })
                    .await?;
                documents.map(|it| by_row.get(self.row_of(it) as usize).copied()).collect()
            }
        };
        if let Some(filter) = &function.filter {
            let mut slots = values.iter_mut();
            join(&mut hits.to_vec(), &self.run(filter).await?, |_, score| {
                slots.next().is_some_and(|slot| slot.take_if(|_| score.is_none()).is_none())
            });
        }
        // What has no logarithm or root, or is below zero, counts as zero.
        Ok(values
            .into_iter()
            .map(|value| value.map(|it| (it * function.weight).max(0.0).min(f32::MAX.into())))
            .collect())
    }

    pub(super) async fn rescore(&self, hits: Vec<Hit>, functions: &Functions) -> Result<Vec<Hit>> {
        let mut columns = Vec::new();
        for function in functions.all.iter().filter(|_| !hits.is_empty()) {
            columns.push(self.values_of(function, &hits).await?);
        }
        let rescore = |(at, hit): (usize, &Hit)| {
            let value = functions.among_them.of(columns.iter().filter_map(|column| column[at]));
            let score = functions
                .with_score
                .of([f64::from(hit.score)].into_iter().chain(value))?
                .max(0.0)
                .min(functions.most);
            (score >= functions.least).then_some(Hit { score: score as f32, ..*hit })
        };
        Ok(hits.iter().enumerate().filter_map(rescore).collect())
    }
}
