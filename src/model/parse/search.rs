//! Declarations of search indexes.

use super::schema::checked_name;
use super::{Input, Options, check_column_name};
use crate::model::error::quoted;
use crate::model::search::{Analyzer, Field, FieldKind, Metric, SearchSpec};
use crate::model::value::Value;
use crate::model::{Code, Result, limits};
use crate::{bail, error};

const TYPES: [&str; 9] =
    ["text", "keyword", "number", "boolean", "date", "geoPoint", "vector", "nested", "object"];
const LONGEST_GRAM: i64 = limits::GRAM_LETTERS as i64;

pub fn indexes(input: Input<'_>) -> Result<Vec<SearchSpec>> {
    let index = |(name, spec): (&str, Input<'_>)| {
        let (mut fields, declared) =
            (Vec::new(), spec.named("a search index").options(&["fields"])?.required("fields"));
        add_fields(declared, &Around::default(), &mut fields)?;
        Ok(SearchSpec { name: checked_name(name)?, fields, source: spec.owned() })
    };
    input.entries()?.map(index).collect()
}

/// The object that fields are being declared in.
#[derive(Default)]
struct Around {
    prefix: String,
    scope: Option<usize>,
    path: Vec<String>,
    depth: usize,
    is_json: bool,
}

fn add_fields(input: Input<'_>, around: &Around, fields: &mut Vec<Field>) -> Result<()> {
    if around.depth > limits::SEARCH_NESTING || input.entries()?.next().is_none() {
        bail!(
            InvalidSchema,
            "fields must name at least one, and be nested at most {} deep",
            limits::SEARCH_NESTING
        );
    }
    for (own_name, declared) in input.entries()? {
        check_column_name(own_name.as_bytes(), Code::InvalidSchema)?;
        let name = format!("{}{own_name}", around.prefix);
        if fields.len() == limits::SEARCH_FIELDS || fields.iter().any(|field| field.name == name) {
            bail!(InvalidSchema, "field {} is declared twice, or is past the limit of 1,000", quoted(&name));
        }
        let blame = |reason| error!(InvalidSchema, "field {}: {reason}", quoted(&name));
        let (kind, options) = kind(declared.named("its declaration")).map_err(blame)?;
        let column = options.parse("column", Input::column)?.unwrap_or(own_name.to_owned());
        let mut within = Around {
            prefix: format!("{name}."),
            scope: around.scope,
            path: [&around.path[..], &[column]].concat(),
            depth: around.depth + 1,
            is_json: around.is_json || options.flag("json")?,
        };
        let has_fields = matches!(kind, None | Some(FieldKind::Nested));
        if let Some(kind) = kind {
            let formats =
                options.parse("formats", |formats| formats.list(Input::string))?.unwrap_or_default();
            fields.push(Field {
                name,
                scope: around.scope,
                path: std::mem::take(&mut within.path),
                kind,
                is_json: within.is_json,
                formats,
            });
            within.scope = Some(fields.len() - 1);
        }
        if has_fields {
            add_fields(options.required("fields"), &within, fields)?;
        }
    }
    Ok(())
}

/// `None` for a plain object, which only groups names.
fn kind(input: Input<'_>) -> Result<(Option<FieldKind>, Options<'_>)> {
    let is_short = matches!(input.value(), Value::String(_));
    let (named, long) = if is_short { (input, input.absent()) } else { (input.field("type")?, input) };
    let name = named.named("its type").choice(&TYPES.map(|name| (name, name)))?;
    let own: &[&str] = match name {
        "text" => &["analyzer", "delimiter", "minGram", "maxGram"],
        "date" => &["formats"],
        "vector" => &["dimensions", "metric"],
        "nested" | "object" => &["fields"],
        _ => &[],
    };
    let options = long.options(&[&["type", "column", "json"], own].concat())?;
    let kind = match name {
        "text" => FieldKind::Text(analyzer(options)?),
        "vector" => {
            let metrics = [
                ("cosine", Metric::Cosine),
                ("dotProduct", Metric::DotProduct),
                ("euclidean", Metric::Euclidean),
            ];
            let metric = options.parse("metric", |metric| metric.choice(&metrics))?.unwrap_or(Metric::Cosine);
            FieldKind::Vector {
                dimensions: options.required("dimensions").integer(1..=limits::DIMENSIONS as i64)? as usize,
                metric,
            }
        }
        "keyword" => FieldKind::Keyword,
        "number" => FieldKind::Number,
        "boolean" => FieldKind::Boolean,
        "date" => FieldKind::Date,
        "geoPoint" => FieldKind::GeoPoint,
        "nested" => FieldKind::Nested,
        _ => return Ok((None, options)),
    };
    Ok((Some(kind), options))
}

fn analyzer(options: Options<'_>) -> Result<Analyzer> {
    let names = ["words", "english", "split", "ngram"].map(|name| (name, name));
    let name = options.parse("analyzer", |name| name.choice(&names))?.unwrap_or("words");
    let owners = [("delimiter", "split"), ("minGram", "ngram"), ("maxGram", "ngram")];
    if let Some((option, owner)) =
        owners.into_iter().find(|(option, owner)| options.get(option).is_some() && name != *owner)
    {
        bail!(InvalidSchema, "{option} needs the analyzer \"{owner}\"");
    }
    Ok(match name {
        "english" => Analyzer::English,
        "split" => match options.required("delimiter").string()? {
            delimiter if delimiter.is_empty() => bail!(InvalidSchema, "delimiter must not be empty"),
            delimiter => Analyzer::Split(delimiter),
        },
        "ngram" => {
            let shortest = options.parse("minGram", |length| length.integer(1..=LONGEST_GRAM))?.unwrap_or(1);
            let longest = options
                .parse("maxGram", |length| length.integer(shortest..=LONGEST_GRAM))?
                .unwrap_or(shortest.max(3));
            Analyzer::Ngram { shortest: shortest as usize, longest: longest as usize }
        }
        _ => Analyzer::Words,
    })
}
