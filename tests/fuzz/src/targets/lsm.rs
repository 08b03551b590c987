//! One record of the tree, replaced under a true checksum: a journal entry, a manifest, a block or its table of contents.
//!
//! An input is the payload as it is, or in parts: what precedes the block, and then keys and values in turn.

use std::rc::Rc;
use std::sync::LazyLock;

use tabletide::kv::lsm::{Config, Lsm};
use tabletide::kv::{Batch, CONTINUE, Direction, KeyRange, Snapshot, Store};
use tabletide::model::Result;
use tabletide::model::codec::{Reader, put_varint};
use tabletide::model::runtime::Runtime;
use xxhash_rust::xxh64::xxh64;

use super::{Target, parts, seed, simulate};
use crate::node::{Image, seen};
use crate::world::Tab;

pub const TARGET: Target = Target { name: "lsm", is_text: false, seeds, run };

const CONFIG: Config = Config {
    cache_bytes: 12 << 10,
    flush_bytes: 2 << 10,
    flush_entries: 4,
    block_bytes: 64,
    segment_bytes: 160,
};
const HEADER_BYTES: usize = 20;

static IMAGE: LazyLock<Image> = LazyLock::new(|| {
    simulate(async |tab| {
        let records = Image::default().records();
        let store = Lsm::open(records.clone(), tab.clone(), CONFIG).await.unwrap();
        for round in 0..12 {
            write(&store, round).await.unwrap();
            tab.sleep(1.0).await;
        }
        Image::of(&records)
    })
});

/// Each record's collection and key.
fn places() -> Vec<(usize, u64)> {
    (0..2).flat_map(|at| IMAGE.0[at].keys().map(move |&key| (at, key))).collect()
}

fn run(choice: u8, data: &[u8]) {
    let (places, mut image) = (places(), IMAGE.clone());
    let (collection, key) = places[usize::from(choice) % places.len()];
    let rest = [&key.to_le_bytes()[..], &[0; 4], &payload(parts(data))].concat();
    image.0[collection].insert(key, [&xxh64(&rest, 0).to_le_bytes()[..], &rest].concat());
    simulate(async move |tab| seen(exercise(&image, &tab).await));
}

async fn exercise(image: &Image, tab: &Rc<Tab>) -> Result<()> {
    let store = Lsm::open(image.records(), tab.clone(), CONFIG).await?;
    let (snapshot, some) = (store.latest().await?, KeyRange { start: vec![1, 9], end: vec![1, 30] });
    seen(snapshot.get_each(&[&[1, 0], &[1, 7], &[1, 22], &[0x80]], &mut |_, _| Ok(())).await);
    seen(snapshot.get_now(&[1, 8], &mut |_, _| Ok(())));
    for (range, direction) in [(some, Direction::Backward), (KeyRange::all(), Direction::Forward)] {
        seen(snapshot.scan(&range, direction, &mut |_, _| CONTINUE).await);
    }
    for round in 0..4 {
        seen(write(&store, round).await);
    }
    store.stats();
    seen(store.compact().await);
    tab.sleep(6000.0).await;
    Ok(())
}

async fn write(store: &Lsm, round: u8) -> Result<()> {
    let mut batch = Batch { garbage: 1, ..Batch::default() };
    (0..5).for_each(|at| batch.writes.push(&[1, at * 7 + round], (at > 0).then_some(&[round; 12])));
    store.commit(&store.last_seen(), batch).await.map(drop)
}

fn payload(mut parts: Vec<Vec<u8>>) -> Vec<u8> {
    let (mut payload, [mut values, mut keys, mut lengths]) = (parts.remove(0), Default::default());
    if parts.is_empty() {
        return payload;
    }
    for pair in parts.chunks_exact(2) {
        [0, pair[0].len(), pair[1].len() + 1].iter().for_each(|&size| put_varint(&mut lengths, size as u64));
        keys.extend(&pair[0]);
        values.extend(&pair[1]);
    }
    for size in [parts.len() / 2, keys.len(), values.len(), keys.len(), lengths.len()] {
        put_varint(&mut payload, size as u64);
    }
    [payload, lz4_flex::block::compress(&[values, keys, lengths].concat())].concat()
}

/// The reverse of [`payload`], for a block that starts at `start`.
fn split(payload: &[u8], start: usize) -> Option<Vec<Vec<u8>>> {
    let mut header = Reader(&payload[start..]);
    let [count, _, values, suffixes, lengths] = [(); 5].map(|()| header.length().unwrap());
    let body = lz4_flex::block::decompress(header.0, values + suffixes + lengths).ok()?;
    let [mut values, mut suffixes, mut lengths] =
        [0, values, values + suffixes].map(|at| Reader(&body[at..]));
    let (mut parts, mut key) = (vec![payload[..start].to_vec()], Vec::new());
    for _ in 0..count {
        key.truncate(lengths.length()?);
        key.extend(suffixes.take(lengths.length()?)?);
        parts.extend([key.clone(), values.take(lengths.length()?.saturating_sub(1))?.to_vec()]);
    }
    Some(parts)
}

fn seeds() -> Vec<Vec<u8>> {
    let of_place = |(choice, (collection, key)): (usize, (usize, u64))| {
        let payload = &IMAGE.0[collection][&key][HEADER_BYTES..];
        // An entry has its format, kind and author first, and writes have their garbage too.
        let start = if collection == 0 { 10 + usize::from(payload[1] == 0) } else { 0 };
        [seed(choice, [payload]), seed(choice, split(payload, start).unwrap())]
    };
    places().into_iter().enumerate().flat_map(of_place).collect()
}
