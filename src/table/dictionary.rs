//! Numbers a table's column names, so that rows need not spell them.
//!
//! It only grows, and only so far: names that are data, as in wide rows, are stored in place.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::record::Column;

const MOST_NAMES: usize = 1024;
const LONGEST_NAME: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Vec<u8>>", into = "Vec<Vec<u8>>")]
pub struct Dictionary {
    names: Vec<Vec<u8>>,
    numbers: HashMap<Vec<u8>, u32>,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.names.len()
    }

    #[inline]
    pub fn column<'a>(&self, name: &'a [u8]) -> Column<'a> {
        Column { number: self.numbers.get(name).copied().unwrap_or(Column::UNNUMBERED), name }
    }

    /// Like [`Self::column`], and quicker if the column's number is `likely`.
    #[inline]
    pub fn column_near<'a>(&self, name: &'a [u8], likely: u32) -> Column<'a> {
        if self.name(likely) == Some(name) { Column { number: likely, name } } else { self.column(name) }
    }

    #[inline]
    pub fn name(&self, number: u32) -> Option<&[u8]> {
        self.names.get(number as usize).map(Vec::as_slice)
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.iter().map(Vec::as_slice)
    }

    pub fn would_learn(&self, column: Column<'_>) -> bool {
        column.number == Column::UNNUMBERED && column.name.len() <= LONGEST_NAME && self.len() < MOST_NAMES
    }

    pub fn learn(&mut self, name: &[u8]) {
        if self.would_learn(self.column(name)) {
            self.numbers.insert(name.to_vec(), self.len() as u32);
            self.names.push(name.to_vec());
        }
    }
}

impl From<Vec<Vec<u8>>> for Dictionary {
    fn from(names: Vec<Vec<u8>>) -> Self {
        let mut dictionary = Self::default();
        names.iter().for_each(|name| dictionary.learn(name));
        dictionary
    }
}

impl From<Dictionary> for Vec<Vec<u8>> {
    fn from(dictionary: Dictionary) -> Self {
        dictionary.names
    }
}
