//! Pieces of a field's text as HTML, with what the query found marked. All of the text is escaped.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashSet;

use super::analysis::tokenize;
use super::fields::{Named, as_json};
use super::index::each_value;
use super::query::{Query, Selector};
use crate::model::Result;
use crate::model::order;
use crate::model::parse::Input;
use crate::model::search::{Analyzer, FieldKind, SearchSpec};
use crate::model::value::{Owned, Value};
use crate::table::Row;

pub struct Highlight<'a> {
    spec: &'a SearchSpec,
    /// Each with its path from the row.
    fields: Vec<(Named<'a>, Vec<String>)>,
    letters: usize,
    fragments: usize,
}

impl<'a> Highlight<'a> {
    pub fn parse(spec: &'a SearchSpec, input: Input<'_>) -> Result<Self> {
        let options = input.options(&["fields", "fragmentSize", "fragments"])?;
        let with_path = |name: Input<'_>| {
            let field = Named::parse(spec, name, &["text"])?;
            let outwards: Vec<_> =
                std::iter::successors(Some(field.id), |&id| spec.fields[id].scope).collect();
            Ok((field, outwards.iter().rev().flat_map(|&id| spec.fields[id].path.clone()).collect()))
        };
        let mut fields: Vec<(Named<'a>, Vec<String>)> = options.required("fields").one_or_more(with_path)?;
        let mut seen = HashSet::new();
        fields.retain(|(field, _)| seen.insert(field.id));
        Ok(Self {
            spec,
            fields,
            letters: options.parse("fragmentSize", |size| size.count(1))?.unwrap_or(100),
            fragments: options.parse("fragments", |count| count.count(1))?.unwrap_or(3),
        })
    }

    pub fn columns(&self) -> Vec<String> {
        self.fields.iter().map(|(_, path)| path[0].clone()).collect()
    }

    /// An object with the fragments of each field that has any.
    pub fn of(&self, query: &Query, row: &Row<'_>) -> Result<Owned> {
        let mut columns: BTreeMap<&[u8], Owned> = BTreeMap::new();
        columns.extend(
            row.key_parts()
                .map(|(name, part)| (name.as_bytes(), order::decode_key_part(part, &mut Vec::new()).into())),
        );
        row.each_cell(|column, value| _ = columns.insert(column.name, value.into()))?;
        let mut found = Vec::new();
        for (field, path) in &self.fields {
            let (FieldKind::Text(analyzer), Some(value)) = (field.kind, columns.get(path[0].as_bytes()))
            else {
                continue;
            };
            let (mut sought, mut fragments) = (Vec::new(), Vec::new());
            query.sought(field.id, &mut sought);
            let parsed = as_json(&self.spec.fields[field.id], value.value());
            each_value(
                parsed.as_ref().map_or(value.value(), Owned::value),
                &path[1..],
                false,
                &mut |value| {
                    let text = value.and_then(Value::as_str).unwrap_or_default();
                    fragments.extend(
                        self.cut(text, &spans(analyzer, text, &sought))
                            .take(self.fragments - fragments.len()),
                    );
                },
            );
            found.extend((!fragments.is_empty()).then(|| (field.name, Owned::array(fragments))));
        }
        Ok(Owned::object(found))
    }

    /// Each fragment starts a little before the first match that the one before did not reach.
    fn cut<'t>(&self, text: &'t str, mut spans: &'t [Range<usize>]) -> impl Iterator<Item = Owned> + use<'t> {
        let (letters, mut done) = (self.letters, 0);
        std::iter::from_fn(move || {
            let first = spans.first()?;
            let after = |start: usize| {
                text[start..].char_indices().nth(letters).map_or(text.len(), |(at, _)| start + at)
            };
            let before = text[done..first.start]
                .char_indices()
                .rev()
                .nth(letters / 4)
                .filter(|_| after(done) < text.len());
            let start = before.map_or(done, |(at, _)| done + at);
            let start = text[start..first.start]
                .find(' ')
                .filter(|_| start > done)
                .map_or(start, |space| start + space + 1);
            let (own, rest) = spans.split_at(spans.partition_point(|span| span.end <= after(start)).max(1));
            let (last, limit) = (own[own.len() - 1].end, rest.first().map_or(text.len(), |next| next.start));
            let end = after(start).clamp(last, limit);
            let end =
                text[last..end].rfind(' ').filter(|_| end < text.len()).map_or(end, |space| last + space);
            let (mut html, mut at) = (String::new(), start);
            for span in own {
                escape(&text[at..span.start], &mut html);
                html.push_str("<mark>");
                escape(&text[span.clone()], &mut html);
                html.push_str("</mark>");
                at = span.end;
            }
            escape(&text[at..end], &mut html);
            (spans, done) = (rest, end);
            Some(Owned::text(html.trim()))
        })
    }
}

/// In order, and joined where they touch.
fn spans(analyzer: &Analyzer, text: &str, sought: &[&Selector]) -> Vec<Range<usize>> {
    let (mut words, mut phrases, mut patterns) = (HashSet::new(), Vec::new(), Vec::new());
    for &selector in sought {
        match selector {
            Selector::Exactly(word) => _ = words.insert(&word[..]),
            Selector::Phrase(phrase) => phrases.push(phrase),
            pattern => patterns.push(pattern),
        }
    }
    // Only the words of phrases have to be remembered, each with its positions.
    let mut places: BTreeMap<&str, BTreeMap<u32, Range<usize>>> =
        phrases.iter().copied().flatten().map(|(_, term)| (&**term, BTreeMap::new())).collect();
    let mut marked = BTreeMap::new();
    tokenize(analyzer, text, &mut |token| {
        if words.contains(token.term.as_bytes())
            || patterns.iter().any(|it| it.worth(token.term.as_bytes()).is_some())
        {
            marked.insert(token.span.start, token.span.end);
        }
        places
            .get_mut(token.term)
            .into_iter()
            .for_each(|places| _ = places.insert(token.position, token.span.clone()));
    });
    for phrase in phrases {
        for position in phrase.first().into_iter().flat_map(|(_, first)| places[&**first].keys()) {
            let all: Option<Vec<_>> =
                phrase.iter().map(|(offset, term)| places[&**term].get(&(position + offset))).collect();
            marked.extend(all.into_iter().flatten().map(|span| (span.start, span.end)));
        }
    }
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (start, end) in marked {
        match spans.last_mut().filter(|last| last.end >= start) {
            Some(last) => last.end = end,
            None => spans.push(start..end),
        }
    }
    spans
}

fn escape(text: &str, html: &mut String) {
    for letter in text.chars() {
        match letter {
            '&' => html.push_str("&amp;"),
            '<' => html.push_str("&lt;"),
            '>' => html.push_str("&gt;"),
            '"' => html.push_str("&quot;"),
            '\'' => html.push_str("&#39;"),
            other => html.push(other),
        }
    }
}
