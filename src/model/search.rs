//! What a caller says about a search index.

use serde::{Deserialize, Serialize};

use super::limits;
use super::value::Owned;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchSpec {
    pub name: String,
    /// A nested field comes before those within it.
    pub fields: Vec<Field>,
    /// The declaration as it was given.
    pub source: Owned,
}

impl SearchSpec {
    /// Whether a stored one keeps the rules that its declaration was held to.
    pub fn is_sound(&self) -> bool {
        let is_sound = |(id, field): (usize, &Field)| {
            let is_around = |scope: usize| scope < id && self.fields[scope].kind == FieldKind::Nested;
            !field.path.is_empty() && field.scope.is_none_or(is_around) && field.kind.is_sound()
        };
        self.fields.len() <= limits::SEARCH_FIELDS && self.fields.iter().enumerate().all(is_sound)
    }

    /// The fields whose values are in this column of the row.
    pub fn readers_of(&self, column: &[u8]) -> impl Iterator<Item = usize> {
        (0..self.fields.len()).filter(move |&id| {
            self.fields[id].scope.is_none() && self.fields[id].path[0].as_bytes() == column
        })
    }
}

/// The order of the fields does not make it another index.
impl PartialEq for SearchSpec {
    fn eq(&self, other: &Self) -> bool {
        let is_shared = |own: &Field| {
            other.fields.iter().any(|it| {
                (&it.name, &it.path, &it.kind, it.is_json, &it.formats)
                    == (&own.name, &own.path, &own.kind, own.is_json, &own.formats)
            })
        };
        self.name == other.name
            && self.fields.len() == other.fields.len()
            && self.fields.iter().all(is_shared)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    /// With those of the objects around it, and dots between.
    pub name: String,
    /// The nested field whose objects it belongs to, or `None` for the row.
    pub scope: Option<usize>,
    /// The names that lead to its values from there.
    pub path: Vec<String>,
    pub kind: FieldKind,
    /// Its column may hold JSON as text.
    pub is_json: bool,
    /// The ways in which text or an integer may stand for a date.
    pub formats: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FieldKind {
    Text(Analyzer),
    Keyword,
    Number,
    Boolean,
    Date,
    GeoPoint,
    Vector { dimensions: usize, metric: Metric },
    Nested,
}

impl FieldKind {
    fn is_sound(&self) -> bool {
        match self {
            Self::Text(Analyzer::Split(delimiter)) => !delimiter.is_empty(),
            Self::Text(Analyzer::Ngram { shortest, longest }) => {
                [1, *shortest, *longest, limits::GRAM_LETTERS].is_sorted()
            }
            Self::Vector { dimensions, .. } => (1..=limits::DIMENSIONS).contains(dimensions),
            _ => true,
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Text(_) => "text",
            Self::Keyword => "keyword",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::GeoPoint => "geoPoint",
            Self::Vector { .. } => "vector",
            Self::Nested => "nested",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Analyzer {
    Words,
    English,
    Split(String),
    Ngram { shortest: usize, longest: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Metric {
    Cosine,
    DotProduct,
    Euclidean,
}
