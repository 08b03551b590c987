//! Finds the terms that a query selects, and how often each document has them.

use std::ops::Bound;

use super::evaluate::{Hit, Scope, Tally};
use crate::kv::Snapshot;
use crate::model::codec::Reader;
use crate::model::{Result, order};
use crate::search::analysis::Phrase;
use crate::search::index::{Block, Postings, Terms};

pub const LONGEST_FUZZY: usize = 63;
const MOST_EDITS: usize = 2;

pub enum Selector {
    Exactly(Vec<u8>),
    Phrase(Phrase),
    Prefix(Vec<u8>),
    Range(Bound<Vec<u8>>, Bound<Vec<u8>>),
    /// The text that every match starts with, and the pattern.
    Wildcard(Vec<u8>, Vec<Wild>),
    Fuzzy(Box<Fuzzy>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wild {
    Letter(char),
    One,
    Any,
}

impl Selector {
    /// `*` stands for any text, `?` for one letter, and `\` makes the next stand for itself.
    pub fn wildcard(text: &str) -> Self {
        let (mut letters, mut pattern) = (text.chars(), Vec::new());
        while let Some(letter) = letters.next() {
            pattern.push(match letter {
                '*' => Wild::Any,
                '?' => Wild::One,
                '\\' => Wild::Letter(letters.next().unwrap_or('\\')),
                other => Wild::Letter(other),
            });
        }
        let start: String = pattern
            .iter()
            .map_while(|it| if let Wild::Letter(letter) = it { Some(letter) } else { None })
            .collect();
        Self::Wildcard(start.into(), pattern)
    }

    /// What one occurrence of the term counts for, if it is selected.
    pub fn worth(&self, term: &[u8]) -> Option<f32> {
        let text = || str::from_utf8(term).unwrap_or_default();
        let is_within = |bound: &Bound<Vec<u8>>, side| match bound {
            Bound::Unbounded => true,
            Bound::Included(end) => order::compare_text(term, end) != side,
            Bound::Excluded(end) => order::compare_text(term, end) == std::cmp::Ordering::reverse(side),
        };
        match self {
            Self::Exactly(wanted) => term == wanted,
            Self::Phrase(_) => false,
            Self::Prefix(start) => term.starts_with(start),
            Self::Range(low, high) => {
                is_within(low, std::cmp::Ordering::Less) && is_within(high, std::cmp::Ordering::Greater)
            }
            Self::Wildcard(_, pattern) => fits(pattern, text()),
            Self::Fuzzy(fuzzy) => {
                return fuzzy.worth(text().chars().fold(Fuzzy::START, |state, it| fuzzy.step(state, it)));
            }
        }
        .then_some(1.0)
    }

    /// No selected term comes before this.
    fn first(&self) -> &[u8] {
        match self {
            Self::Prefix(start)
            | Self::Wildcard(start, _)
            | Self::Range(Bound::Included(start) | Bound::Excluded(start), _) => start,
            _ => &[],
        }
    }

    /// For a term from [`Self::first`] on: whether no later one is selected.
    fn ends_before(&self, term: &[u8]) -> bool {
        match self {
            Self::Prefix(start) | Self::Wildcard(start, _) => !term.starts_with(start),
            Self::Range(_, Bound::Included(end) | Bound::Excluded(end)) => {
                order::compare_text(term, end).is_gt()
            }
            _ => false,
        }
    }
}

/// Goes back to the last `*` only, so it takes at most the product of the lengths.
pub fn fits(pattern: &[Wild], text: &str) -> bool {
    let (mut at, mut rest, mut retry) = (0, text.chars(), None);
    loop {
        let mut ahead = rest.clone();
        match (pattern.get(at), ahead.next()) {
            (None, None) => return true,
            (Some(Wild::Any), _) => (at, retry) = (at + 1, Some((at + 1, rest.clone()))),
            (Some(&wanted), Some(letter)) if wanted == Wild::One || wanted == Wild::Letter(letter) => {
                (at, rest) = (at + 1, ahead)
            }
            _ => {
                let Some((after_star, skipped)) = &mut retry else { return false };
                if skipped.next().is_none() {
                    return false;
                }
                (at, rest) = (*after_star, skipped.clone());
            }
        }
    }
}

/// An automaton for Levenshtein's distance. In its state, bit `i` of row `k` says that the word's
/// first `i` letters can be made into what has been read with `k` edits.
pub struct Fuzzy {
    /// For each letter, the bits after the places at which the word has it.
    ascii: [u64; 128],
    others: Vec<(char, u64)>,
    length: usize,
    edits: usize,
}

type Rows = [u64; MOST_EDITS + 1];

impl Fuzzy {
    const START: Rows = [0b1, 0b11, 0b111];

    pub fn new(word: &str, edits: usize) -> Self {
        let mut fuzzy = Self { ascii: [0; 128], others: Vec::new(), length: word.chars().count(), edits };
        for (at, letter) in word.chars().enumerate() {
            match fuzzy.ascii.get_mut(letter as usize) {
                Some(places) => *places |= 2 << at,
                None => fuzzy.others.push((letter, 2 << at)),
            }
        }
        fuzzy
    }

    #[inline(always)]
    fn step(&self, [none, one, two]: Rows, letter: char) -> Rows {
        let in_others = || self.others.iter().filter(|it| it.0 == letter).fold(0, |all, it| all | it.1);
        let places = self.ascii.get(letter as usize).copied().unwrap_or_else(in_others);
        let exact = none << 1 & places;
        let edited = one << 1 & places | none | (none | exact) << 1;
        [exact, edited, two << 1 & places | one | (one | edited) << 1]
    }

    #[inline(always)]
    fn is_dead(&self, state: Rows) -> bool {
        state[self.edits] << (63 - self.length) == 0
    }

    /// Each edit halves it.
    #[inline(always)]
    fn worth(&self, state: Rows) -> Option<f32> {
        (0..=self.edits)
            .find(|&edits| state[edits] >> self.length & 1 == 1)
            .map(|edits| 1.0 / (1 << edits) as f32)
    }

    /// Walks the sorted terms as a tree, and leaves out each branch that has become hopeless.
    fn select(&self, block: &Block, selected: &mut Vec<(Terms, f32)>) {
        // The state after each byte of the present term. Within a letter it is that before the letter.
        let (mut states, mut at) = ([Self::START; 4 * (LONGEST_FUZZY + MOST_EDITS + 2)], 0);
        'terms: while at < block.len() {
            let (term, mut depth) = (block.term(at), block.shared(at));
            while depth > 0 && term.get(depth).is_some_and(|byte| byte & 0xc0 == 0x80) {
                depth -= 1;
            }
            while let Some(&byte) = term.get(depth) {
                let letter = if byte < 0x80 { byte.into() } else { first_letter(&term[depth..]) };
                let state = self.step(states[depth], letter);
                depth += letter.len_utf8();
                if self.is_dead(state) {
                    at = block.skip(at, depth);
                    continue 'terms;
                }
                states[depth] = state;
            }
            selected.extend(self.worth(states[depth]).map(|worth| (block.lists(at), worth)));
            at += 1;
        }
    }
}

fn first_letter(bytes: &[u8]) -> char {
    bytes[..bytes.len().min(4)]
        .utf8_chunks()
        .next()
        .and_then(|chunk| chunk.valid().chars().next())
        .unwrap_or('\0')
}

/// The documents that have a term, and its positions in each.
struct Occurrences<'a> {
    postings: Postings<'a>,
    positions: Reader<'a>,
    current: Option<(u32, u32)>,
}

impl Occurrences<'_> {
    /// Moves on to the first document that is not before `document`.
    fn seek(&mut self, document: u32) -> Option<u32> {
        loop {
            match self.current? {
                (found, _) if found >= document => return Some(found),
                (_, times) => (0..times).try_for_each(|_| self.positions.varint().map(drop))?,
            }
            self.current = self.postings.next();
        }
    }

    fn positions(&self) -> impl Iterator<Item = i64> {
        let (mut reader, mut position) = (self.positions, 0);
        (0..self.current.map_or(0, |it| it.1)).map_while(move |_| {
            position += i64::from(reader.varint()? as u32);
            Some(position)
        })
    }
}

impl<S: Snapshot> Scope<'_, S> {
    /// The documents that show and have a selected term. A hit's score is how often it does.
    pub(super) async fn frequencies(&self, field: usize, selector: &Selector) -> Result<Vec<Hit>> {
        let selected = match selector {
            Selector::Phrase(phrase) => {
                return crate::model::runtime::boxed(self.phrase(field, phrase)).await;
            }
            Selector::Exactly(term) => {
                self.segment.find(field, term).await?.map(|lists| (lists, 1.0)).into_iter().collect()
            }
            _ => self.select(field, selector).await?,
        };
        let ranges: Vec<_> = selected.iter().map(|(lists, _)| lists.postings.clone()).collect();
        let bytes =
            if ranges.is_empty() { Vec::new() } else { self.segment.postings(field, &ranges).await? };
        let (mut rest, mut tally) = (Reader(&bytes), Tally::new(self.documents(), bytes.len()));
        for (lists, worth) in &selected {
            let postings = Postings::new(rest.take(lists.postings.len()).unwrap_or_default());
            tally.add_list(
                postings
                    .filter(|it| self.shows(it.0))
                    .map(|(document, times)| Hit { document, score: times as f32 * worth }),
            );
        }
        Ok(tally.finish(1, 1.0))
    }

    async fn select(&self, field: usize, selector: &Selector) -> Result<Vec<(Terms, f32)>> {
        let mut selected = Vec::new();
        for number in self.segment.blocks_from(field, selector.first()).await? {
            let block = self.segment.block(field, number).await?;
            if let Selector::Fuzzy(fuzzy) = selector {
                fuzzy.select(&block, &mut selected);
                continue;
            }
            for at in block.seek(selector.first(), crate::search::index::Collation::Text)..block.len() {
                if selector.ends_before(block.term(at)) {
                    return Ok(selected);
                }
                selected.extend(selector.worth(block.term(at)).map(|worth| (block.lists(at), worth)));
            }
        }
        Ok(selected)
    }

    async fn phrase(&self, field: usize, phrase: &Phrase) -> Result<Vec<Hit>> {
        let (mut stored, mut hits) = (std::collections::BTreeMap::new(), Vec::new());
        for (_, term) in phrase {
            let Some(lists) = self.segment.find(field, term.as_bytes()).await? else { return Ok(hits) };
            if !stored.contains_key(term) {
                stored.insert(
                    term,
                    (
                        self.segment.postings(field, &[lists.postings]).await?,
                        self.segment.positions(field, lists.positions).await?,
                    ),
                );
            }
        }
        let open = |(_, term): &(u32, String)| {
            let mut postings = Postings::new(&stored[term].0);
            Occurrences { current: postings.next(), postings, positions: Reader(&stored[term].1) }
        };
        let (mut terms, mut document, mut starts): (Vec<_>, _, _) =
            (phrase.iter().map(open).collect(), 0, Vec::new());
        while let Some(next) = terms
            .iter_mut()
            .try_fold(None, |next: Option<u32>, term| term.seek(next.unwrap_or(document)).map(Some))
            .flatten()
            .filter(|&next| next < self.documents())
        {
            if next == document {
                starts.clear();
                starts.extend(terms[0].positions().filter(|_| self.shows(document)));
                for (term, (offset, _)) in terms.iter().zip(phrase).skip(1) {
                    let mut own = term.positions().map(|position| position - i64::from(*offset)).peekable();
                    starts.retain(|&start| {
                        while own.next_if(|&it| it < start).is_some() {}
                        own.peek() == Some(&start)
                    });
                }
                hits.extend((!starts.is_empty()).then_some(Hit { document, score: starts.len() as f32 }));
            }
            document = next.max(document + 1);
        }
        Ok(hits)
    }
}
