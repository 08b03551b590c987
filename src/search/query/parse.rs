//! Queries as callers write them. A mistake is refused by the name of its field or option.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Bound;

use super::functions::Functions;
use super::text::{Fuzzy, LONGEST_FUZZY};
use super::{Bool, Fold, Kind, Nearest, Query, Selector, TermQuery};
use crate::model::error::quoted;
use crate::model::parse::{Input, Options};
use crate::model::search::{Analyzer, FieldKind, SearchSpec};
use crate::model::{Result, limits, order};
use crate::search::analysis::{self, Phrase};
use crate::search::fields::{self, Named, sole_entry};
use crate::search::geo::{Point, Shape};
use crate::{bail, error};

const MOST_CLAUSES: usize = 1024;
const LONGEST_TEXT: usize = 16 << 10;
const LONGEST_PATTERN: usize = 255;
const MOST_CORNERS: usize = 1024;
const MOST_NEIGHBOURS: i64 = 10_000;
const WORDS: &[&str] = &["text", "keyword"];
const SCALARS: &[&str] = &["text", "keyword", "number", "date", "boolean"];

/// Each kind of query, with its options besides `weight`.
const KINDS: [(&str, &[&str]); 19] = [
    ("matchAll", &[]),
    ("term", &["field", "value"]),
    ("terms", &["field", "values"]),
    ("match", &["field", "text", "operator", "minimumShouldMatch"]),
    ("phrase", &["field", "text"]),
    ("prefix", &["field", "value"]),
    ("wildcard", &["field", "value"]),
    ("fuzzy", &["field", "value", "distance"]),
    ("range", &["field", "gt", "gte", "lt", "lte"]),
    ("exists", &["field"]),
    ("bool", &["must", "should", "filter", "mustNot", "minimumShouldMatch"]),
    ("constantScore", &["filter"]),
    ("disMax", &["queries", "tieBreaker"]),
    ("functionScore", &Functions::OPTIONS),
    ("nested", &["path", "query", "scoreMode"]),
    ("geoBox", &["field", "topLeft", "bottomRight"]),
    ("geoDistance", &["field", "center", "meters"]),
    ("geoPolygon", &["field", "points"]),
    ("nearest", &["field", "vector", "k", "filter", "minScore"]),
];

pub struct Parser<'a> {
    pub spec: &'a SearchSpec,
    /// The nested field whose query this is.
    scope: Cell<Option<usize>>,
    depth: Cell<usize>,
    clauses: Cell<usize>,
}

fn text<'a>(input: Input<'a>) -> Result<&'a str> {
    Some(input.str()?)
        .filter(|text| text.len() <= LONGEST_TEXT)
        .ok_or_else(|| error!(LimitExceeded, "a query's text takes at most 16 KiB"))
}

fn any_of(queries: Vec<Query>, least: usize) -> Kind {
    match <[Query; 1]>::try_from(queries) {
        Ok([only]) if least <= 1 => only.kind,
        Ok(one) => Kind::Bool(Bool { should: one.into(), least, ..Bool::default() }),
        Err(should) => Kind::Bool(Bool { should, least: least.max(1), ..Bool::default() }),
    }
}

impl<'a> Parser<'a> {
    pub fn new(spec: &'a SearchSpec) -> Self {
        Self { spec, scope: Cell::new(None), depth: Cell::new(0), clauses: Cell::new(0) }
    }

    fn count_clause(&self) -> Result<()> {
        if self.clauses.replace(self.clauses.get() + 1) == MOST_CLAUSES {
            bail!(LimitExceeded, "a search has at most 1,024 clauses, and each word of a match is one");
        }
        Ok(())
    }

    fn in_scope(&self, field: Named<'a>) -> Result<Named<'a>> {
        match field.scope {
            scope if scope == self.scope.get() => Ok(field),
            Some(scope) => Err(error!(
                InvalidArgument,
                "it needs a nested query with the path {}",
                quoted(&self.spec.fields[scope].name)
            )),
            None => Err(error!(InvalidArgument, "it is not within the nested query's path")),
        }
        .map_err(|error| error.in_column(field.name))
    }

    pub fn field(&self, options: Options<'_>, kinds: &[&str]) -> Result<Named<'a>> {
        self.in_scope(Named::parse(self.spec, options.required("field"), kinds)?)
    }

    pub fn query(&self, input: Input<'_>) -> Result<Query> {
        let (name, body) = sole_entry(input.named("a query"), &KINDS.map(|kind| kind.0))?;
        let known = KINDS.iter().find(|kind| kind.0 == name).map_or(&[][..], |kind| kind.1);
        let options = body.options(&[known, &["weight"]].concat())?;
        if self.depth.replace(self.depth.get() + 1) == limits::NESTING {
            bail!(LimitExceeded, "the query is nested more than {} levels deep", limits::NESTING);
        }
        self.count_clause()?;
        let kind = self.kind(name, options)?;
        self.depth.update(|depth| depth - 1);
        Ok(Query {
            kind,
            weight: options.parse("weight", Input::amount)?.unwrap_or(1.0).min(f32::MAX.into()) as f32,
        })
    }

    fn boxed(&self, input: Input<'_>) -> Result<Box<Query>> {
        self.query(input).map(Box::new)
    }

    /// One query, or an array of them.
    fn queries(&self, options: Options<'_>, name: &str) -> Result<Vec<Query>> {
        options.get(name).map_or(Ok(Vec::new()), |input| input.one_or_more(|each| self.query(each)))
    }

    fn kind(&self, name: &str, options: Options<'_>) -> Result<Kind> {
        let point = |name| Point::parse(options.required(name));
        let within = |shape| Ok(Kind::Within(self.field(options, &["geoPoint"])?.id, shape));
        Ok(match name {
            "matchAll" => Kind::All,
            "term" => self.terms(self.field(options, SCALARS)?, &[options.required("value")])?,
            "terms" => self.terms(self.field(options, SCALARS)?, &options.required("values").list(Ok)?)?,
            "phrase" => self.terms(self.field(options, WORDS)?, &[options.required("text")])?,
            "match" => self.words(options)?,
            "prefix" | "wildcard" | "fuzzy" => self.pattern(name, options)?,
            "range" => self.range(options)?,
            "exists" => match self.field(options, &[])? {
                Named { id, kind: FieldKind::Nested, .. } => {
                    Kind::Nested(id, Box::new(Kind::All.into()), Fold::Max)
                }
                field => Kind::Exists(field.id),
            },
            "bool" => {
                let [must, should, filter, must_not] =
                    ["must", "should", "filter", "mustNot"].map(|it| self.queries(options, it));
                let mut all =
                    Bool { must: must?, should: should?, filter: filter?, must_not: must_not?, least: 0 };
                let needs_one = !all.should.is_empty() && all.must.is_empty() && all.filter.is_empty();
                all.least =
                    options.parse("minimumShouldMatch", |least| least.count(0))?.unwrap_or(needs_one.into());
                Kind::Bool(all)
            }
            "constantScore" => Kind::Constant(self.boxed(options.required("filter"))?),
            "disMax" => {
                let share = options.parse("tieBreaker", Input::amount)?.unwrap_or(0.0).min(1.0);
                Kind::Best(options.required("queries").list(|each| self.query(each))?, share as f32)
            }
            "functionScore" => {
                let inner = options.parse("query", |it| self.query(it))?.unwrap_or(Kind::All.into());
                Kind::Functions(Box::new(inner), Functions::parse(self, options)?)
            }
            "nested" => self.nested(options)?,
            "geoBox" => match (point("topLeft")?, point("bottomRight")?) {
                (top_left, bottom_right) if top_left.lat >= bottom_right.lat => {
                    within(Shape::Box { top_left, bottom_right })?
                }
                _ => bail!(InvalidArgument, "topLeft must not be south of bottomRight"),
            },
            "geoDistance" => within(Shape::Circle {
                center: point("center")?,
                meters: options.required("meters").amount()?,
            })?,
            "geoPolygon" => match options.required("points").list(Point::parse)? {
                corners if (3..=MOST_CORNERS).contains(&corners.len()) => within(Shape::polygon(corners))?,
                _ => bail!(LimitExceeded, "a polygon has 3 to 1,024 points"),
            },
            _ => self.nearest(options)?,
        })
    }

    fn selecting(&self, field: Named<'_>, selector: Selector) -> Result<Query> {
        let (is_text, (statistics, found)) = (matches!(field.kind, FieldKind::Text(_)), Default::default());
        Ok(Kind::Terms(TermQuery { field: field.id, selector, is_text, statistics, found }).into())
    }

    fn phrase(&self, field: Named<'_>, mut phrase: Phrase) -> Result<Query> {
        phrase.iter().try_for_each(|_| self.count_clause())?;
        self.selecting(
            field,
            if phrase.len() == 1 {
                Selector::Exactly(phrase.swap_remove(0).1.into())
            } else {
                Selector::Phrase(phrase)
            },
        )
    }

    fn terms(&self, field: Named<'_>, values: &[Input<'_>]) -> Result<Kind> {
        if values.len() > limits::FILTER_TESTS {
            bail!(LimitExceeded, "terms takes at most 10,000 values");
        }
        Ok(match field.kind {
            FieldKind::Text(analyzer) => {
                let phrases = values
                    .iter()
                    .map(|&value| Ok(analysis::phrase(analyzer, text(value)?)))
                    .collect::<Result<BTreeSet<_>>>()?;
                any_of(
                    phrases.into_iter().map(|phrase| self.phrase(field, phrase)).collect::<Result<_>>()?,
                    1,
                )
            }
            FieldKind::Keyword => {
                let keywords = values
                    .iter()
                    .map(|&value| self.selecting(field, Selector::Exactly(field.keyword(value)?)));
                Kind::Constant(Box::new(any_of(keywords.collect::<Result<_>>()?, 1).into()))
            }
            _ => {
                let numbers = values
                    .iter()
                    .map(|&value| field.number(value).map(order::sortable_bits))
                    .collect::<Result<BTreeSet<_>>>()?;
                Kind::Numbers(
                    field.id,
                    numbers
                        .into_iter()
                        .map(order::from_sortable_bits)
                        .map(|number| (number, number))
                        .collect(),
                )
            }
        })
    }

    /// With several fields, each word may be in any of them.
    fn words(&self, options: Options<'_>) -> Result<Kind> {
        let fields = options
            .required("field")
            .one_or_more(|name| self.in_scope(Named::parse(self.spec, name, WORDS)?))?;
        let needs_all =
            options.parse("operator", |name| name.choice(&[("or", false), ("and", true)]))?.unwrap_or(false);
        let (given, least) =
            (text(options.required("text"))?, options.parse("minimumShouldMatch", |least| least.count(1))?);
        let mut by_word = std::collections::BTreeMap::<String, Vec<Query>>::new();
        let mut wholes = Vec::new();
        let enough = |words: usize| if needs_all { words } else { least.unwrap_or(1) };
        let is_alone = fields.len() == 1;
        if fields.len() > limits::SEARCH_FIELDS {
            bail!(LimitExceeded, "match takes at most 1,000 fields");
        }
        for &field in &fields {
            let FieldKind::Text(analyzer) = field.kind else {
                self.count_clause()?;
                wholes.push(self.selecting(field, Selector::Exactly(given.into()))?);
                continue;
            };
            let (mut seen, mut clauses) = (BTreeSet::new(), analysis::clauses(analyzer, given));
            clauses.retain(|(word, phrase)| seen.insert((phrase.clone(), (!is_alone).then(|| word.clone()))));
            if let Analyzer::Split(_) = analyzer {
                // Its pieces are not the other fields' words.
                let pieces: Vec<_> =
                    clauses.into_iter().map(|it| self.phrase(field, it.1)).collect::<Result<_>>()?;
                let least = enough(pieces.len());
                wholes.push(any_of(pieces, least).into());
                continue;
            }
            for (word, phrase) in clauses {
                by_word.entry(word).or_default().push(self.phrase(field, phrase)?);
            }
        }
        let least = enough(by_word.len());
        wholes.push(
            any_of(by_word.into_values().map(|fields| any_of(fields, 1).into()).collect(), least).into(),
        );
        Ok(any_of(wholes, 1))
    }

    /// On a text field the value is folded, and neither cut into words nor stemmed.
    fn pattern(&self, name: &str, options: Options<'_>) -> Result<Kind> {
        let (field, given) = (self.field(options, WORDS)?, options.required("value").str()?);
        let mut value = given.to_owned();
        if let FieldKind::Text(_) = field.kind {
            analysis::fold(given, &mut value);
        }
        let (length, longest) = (
            value.chars().count().max(given.chars().count()),
            if name == "fuzzy" { LONGEST_FUZZY } else { LONGEST_PATTERN },
        );
        if length > longest {
            return Err(error!(LimitExceeded, "the value of {name} has at most {longest} characters")
                .in_column(field.name));
        }
        let selector = match name {
            "prefix"
                if matches!(field.kind, FieldKind::Text(Analyzer::Words | Analyzer::English))
                    && length > 1
                    && given.chars().all(analysis::stands_alone) =>
            {
                return self.terms(field, &[options.required("value")]);
            }
            "prefix" => Selector::Prefix(value.into()),
            "wildcard" => Selector::wildcard(&value),
            _ => {
                let edits = options
                    .parse("distance", |edits| edits.integer(0..=2))?
                    .map_or((length / 3).min(2), |it| it as usize);
                Selector::Fuzzy(Box::new(Fuzzy::new(&value, edits)))
            }
        };
        Ok(self.selecting(field, selector)?.kind)
    }

    fn range(&self, options: Options<'_>) -> Result<Kind> {
        let field = self.field(options, fields::ORDERED)?;
        let side = |inclusive, exclusive| match (options.get(inclusive), options.get(exclusive)) {
            (Some(_), Some(_)) => {
                Err(error!(InvalidArgument, "range takes {inclusive} or {exclusive}, not both"))
            }
            (Some(end), _) => Ok(Bound::Included(end)),
            (_, end) => Ok(end.map_or(Bound::Unbounded, Bound::Excluded)),
        };
        let (low, high) = (side("gte", "gt")?, side("lte", "lt")?);
        if let (Bound::Unbounded, Bound::Unbounded) = (low, high) {
            bail!(InvalidArgument, "range needs one of gt, gte, lt and lte");
        }
        if *field.kind == FieldKind::Keyword {
            let [low, high] = [low, high].map(|end| match end {
                Bound::Included(end) => field.keyword(end).map(Bound::Included),
                Bound::Excluded(end) => field.keyword(end).map(Bound::Excluded),
                Bound::Unbounded => Ok(Bound::Unbounded),
            });
            return Ok(self.selecting(field, Selector::Range(low?, high?))?.kind);
        }
        let closed = |end, inwards: fn(f64) -> f64, none| match end {
            Bound::Included(end) => field.bound(end),
            Bound::Excluded(end) => field.bound(end).map(inwards),
            Bound::Unbounded => Ok(none),
        };
        Ok(Kind::Numbers(
            field.id,
            vec![(closed(low, f64::next_up, f64::MIN)?, closed(high, f64::next_down, f64::MAX)?)],
        ))
    }

    fn nested(&self, options: Options<'_>) -> Result<Kind> {
        let modes = [
            ("max", Fold::Max),
            ("avg", Fold::Average),
            ("min", Fold::Min),
            ("sum", Fold::Sum),
            ("none", Fold::None),
        ];
        let fold = options.parse("scoreMode", |mode| mode.choice(&modes))?.unwrap_or(Fold::Max);
        let path = self.in_scope(Named::parse(self.spec, options.required("path"), &["nested"])?)?;
        let outer = self.scope.replace(Some(path.id));
        let inner = self.boxed(options.required("query"))?;
        self.scope.set(outer);
        Ok(Kind::Nested(path.id, inner, fold))
    }

    fn nearest(&self, options: Options<'_>) -> Result<Kind> {
        let field = self.field(options, &["vector"])?;
        let &FieldKind::Vector { dimensions, metric } = field.kind else { return Ok(Kind::All) };
        let unfit = || {
            error!(InvalidArgument, "vector must be an array of {dimensions} finite numbers")
                .in_column(field.name)
        };
        Ok(Kind::Nearest(Nearest {
            field: field.id,
            metric,
            vector: fields::vector(options.required("vector").value(), dimensions).ok_or_else(unfit)?,
            count: options.parse("k", |count| count.integer(1..=MOST_NEIGHBOURS))?.unwrap_or(10) as usize,
            least_score: options.parse("minScore", Input::number)?.unwrap_or(f64::NEG_INFINITY) as f32,
            filter: options.parse("filter", |it| self.boxed(it))?,
            found: Default::default(),
        }))
    }
}
