//! An input is a byte that chooses among a target's variants, and its data.

mod answer;
mod azure;
mod calls;
mod export;
mod lsm;
mod rows;
mod sql;
mod stored;
mod tablestore;
mod tokens;
mod wire;

use std::rc::Rc;

use crate::node::IMAGES;
use crate::world::{Tab, World};

pub struct Target {
    pub name: &'static str,
    pub is_text: bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
    pub run: fn(u8, &[u8]),
}

pub static ALL: [Target; 12] = [
    calls::TARGET,
    tokens::TARGET,
    sql::TARGET,
    azure::TARGET,
    tablestore::MESSAGES,
    tablestore::PLAIN_BUFFER,
    wire::TARGET,
    answer::TARGET,
    rows::TARGET,
    export::TARGET,
    lsm::TARGET,
    stored::TARGET,
];

/// Between the parts of an input. Unlike lengths, it stays true when a part grows.
const SEPARATOR: &[u8] = b"\n~~\n";

fn seed(choice: usize, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let parts: Vec<_> = parts.into_iter().map(|part| part.as_ref().to_vec()).collect();
    [vec![choice as u8], parts.join(SEPARATOR)].concat()
}

/// One for each paragraph.
fn text_seeds(text: &str) -> Vec<Vec<u8>> {
    text.trim().split("\n\n").map(|paragraph| seed(0, [paragraph])).collect()
}

fn parts(mut data: &[u8]) -> Vec<Vec<u8>> {
    let mut parts = Vec::new();
    while let Some(end) = data.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        parts.push(data[..end].to_vec());
        data = &data[end + SEPARATOR.len()..];
    }
    parts.push(data.to_vec());
    parts
}

/// Runs on a virtual clock that starts after the images were made.
fn simulate<T: 'static>(work: impl AsyncFnOnce(Rc<Tab>) -> T + 'static) -> T {
    std::sync::LazyLock::force(&IMAGES);
    World::run(0, async |tab| {
        tab.skew.set(60_000);
        work(tab).await
    })
}
