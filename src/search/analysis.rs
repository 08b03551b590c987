//! Cuts text into terms. Stored indexes depend on every rule here: see [`VERSION`].

use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::model::search::Analyzer;

/// An index that was built under another number is built again.
pub const VERSION: u32 = 1;
const LONGEST_TERM: usize = 255;
/// Between the items of an array, so that no phrase runs from one into the next.
pub const GAP: u32 = 100;

pub struct Token<'a> {
    pub term: &'a str,
    pub position: u32,
    /// Its bytes in the text.
    pub span: Range<usize>,
}

/// Terms that have to stand at these distances from the first.
pub type Phrase = Vec<(u32, String)>;

/// Scripts that put no spaces between words. Each of their letters is a term.
pub fn stands_alone(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{30ff}'
        | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9d}' | '\u{20000}'..='\u{3ffff}')
}

/// What belongs to the letter before it: marks, and the invisible characters within words.
fn is_mark(letter: char) -> bool {
    is_combining_mark(letter)
        || matches!(letter, '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{ff9e}' | '\u{ff9f}')
}

/// Marks that people leave out when they type. Those of Japanese and of Indic scripts are not among them.
fn is_accent(mark: char) -> bool {
    matches!(mark, '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{640}' | '\u{64b}'..='\u{65f}' | '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}')
}

/// Without case and accents. Turkish has four kinds of I, which all become one.
pub fn fold(text: &str, out: &mut String) {
    out.clear();
    if text.is_ascii() {
        out.push_str(text);
        out.make_ascii_lowercase();
    } else {
        for letter in text.nfkd().flat_map(char::to_lowercase).filter(|&it| !is_accent(it)).nfc() {
            match letter {
                'ı' => out.push('i'),
                'ς' => out.push('σ'),
                'ø' => out.push('o'),
                'ł' => out.push('l'),
                'đ' | 'ð' => out.push('d'),
                'ß' => out.push_str("ss"),
                'æ' => out.push_str("ae"),
                'œ' => out.push_str("oe"),
                other => out.push(other),
            }
        }
    }
    out.truncate(out.floor_char_boundary(LONGEST_TERM));
}

fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    let letter_at = move |at: usize| match *bytes.get(at)? {
        byte @ ..0x80 => Some(char::from(byte)),
        _ => text[at..].chars().next(),
    };
    std::iter::from_fn(move || {
        let first = loop {
            match letter_at(at)? {
                letter if letter.is_alphanumeric() => break letter,
                other => at += other.len_utf8(),
            }
        };
        let (start, is_alone) = (at, stands_alone(first));
        at += first.len_utf8();
        let goes_on = |&next: &char| match next.is_ascii() {
            true => !is_alone && next.is_ascii_alphanumeric(),
            false => is_mark(next) || !is_alone && next.is_alphanumeric() && !stands_alone(next),
        };
        while let Some(next) = letter_at(at).filter(goes_on) {
            at += next.len_utf8();
        }
        Some(start..at)
    })
}

/// Gives the position after the last, which is the text's length for scoring.
pub fn tokenize(analyzer: &Analyzer, text: &str, emit: &mut dyn FnMut(Token<'_>)) -> u32 {
    let (mut term, mut position) = (String::new(), 0);
    let mut take = |span: Range<usize>| {
        fold(&text[span.clone()], &mut term);
        position += match *analyzer {
            _ if term.is_empty() => 0,
            Analyzer::Ngram { shortest, longest } => {
                let starts: Vec<usize> = term.char_indices().map(|(at, _)| at).chain([term.len()]).collect();
                let letters = starts.len() - 1;
                for (offset, &start) in starts[..letters].iter().enumerate() {
                    for end in
                        (shortest.min(letters)..=longest).map_while(|length| starts.get(offset + length))
                    {
                        emit(Token {
                            term: &term[start..*end],
                            position: position + offset as u32,
                            span: span.clone(),
                        });
                    }
                }
                letters as u32
            }
            Analyzer::English => {
                emit(Token { term: &Stemmer::create(Algorithm::English).stem(&term), position, span });
                1
            }
            _ => {
                emit(Token { term: &term, position, span });
                1
            }
        };
    };
    match analyzer {
        Analyzer::Split(delimiter) => {
            let start_of = |piece: &str| piece.as_ptr().addr() - text.as_ptr().addr();
            text.split(&**delimiter)
                .map(str::trim)
                .for_each(|piece| take(start_of(piece)..start_of(piece) + piece.len()));
        }
        _ => words(text).for_each(take),
    }
    position
}

/// The text's terms with their positions, by word. Of n-grams, only the longest are needed.
fn by_word(analyzer: &Analyzer, text: &str) -> Vec<(Range<usize>, Phrase)> {
    let mut words: Vec<(Range<usize>, Phrase)> = Vec::new();
    tokenize(analyzer, text, &mut |token| {
        let entry = (token.position, token.term.to_owned());
        match words.last_mut().filter(|word| word.0 == token.span) {
            Some(word) => word.1.push(entry),
            None => words.push((token.span, vec![entry])),
        }
    });
    for (_, terms) in &mut words {
        let longest = terms.iter().map(|term| term.1.chars().count()).max();
        terms.retain(|term| Some(term.1.chars().count()) == longest);
    }
    words
}

fn from_first(mut phrase: Phrase) -> Phrase {
    let first = phrase.first().map_or(0, |term| term.0);
    phrase.iter_mut().for_each(|term| term.0 -= first);
    phrase
}

pub fn phrase(analyzer: &Analyzer, text: &str) -> Phrase {
    from_first(by_word(analyzer, text).into_iter().flat_map(|word| word.1).collect())
}

/// What a `match` looks for one by one: each word, and in a script without spaces each two letters
/// side by side, which is what most words there are. Each comes with its text.
pub fn clauses(analyzer: &Analyzer, text: &str) -> Vec<(String, Phrase)> {
    let words = by_word(analyzer, text);
    let is_alone = |span: &Range<usize>| text[span.clone()].starts_with(stands_alone);
    let runs =
        words.chunk_by(|left, right| left.0.end == right.0.start && is_alone(&left.0) && is_alone(&right.0));
    let groups = runs.flat_map(|run| run.windows(run.len().min(2)));
    let clause = |group: &[(Range<usize>, Phrase)]| {
        let mut folded = String::new();
        fold(&text[group[0].0.start..group[group.len() - 1].0.end], &mut folded);
        (folded, from_first(group.iter().flat_map(|word| word.1.clone()).collect()))
    };
    groups.map(clause).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(analyzer: Analyzer, text: &str) -> String {
        let mut terms = Vec::new();
        tokenize(&analyzer, text, &mut |token| terms.push(token.term.to_owned()));
        terms.join(" ")
    }

    #[test]
    fn words_are_folded_in_every_script() {
        for (text, expected) in [
            ("İSTANBUL'da ışık, ISPARTA şoför", "istanbul da isik isparta sofor"),
            ("Anak-anak di Jum'at", "anak anak di jum at"),
            ("Straße Cafe\u{301} ΟΔΟΣ οδός ﬁn ＡＢ１", "strasse cafe οδοσ οδοσ fin ab1"),
            ("東京タワーv2へ ｶﾞガカ", "東 京 タ ワ ー v2 へ ガ ガ カ"),
            ("हिन्दी 한국어", "हिन्दी 한국어"),
        ] {
            assert_eq!(terms(Analyzer::Words, text), expected);
        }
        assert_eq!(terms(Analyzer::English, "Leaking valves"), "leak valv");
        assert_eq!(terms(Analyzer::Split(",".into()), "New York, ,Köln"), "new york koln");
        assert_eq!(terms(Analyzer::Ngram { shortest: 2, longest: 3 }, "Abcd e"), "ab abc bc bcd cd e");
    }
}
