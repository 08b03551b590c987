//! A value under a key that exists, committed straight to a server's store or a device's. Then the tables are used.

use std::sync::LazyLock;

use tabletide::kv::lsm::Lsm;
use tabletide::kv::{Batch, CONTINUE, Direction, KeyRange, Snapshot, Store};

use super::{Target, seed, simulate};
use crate::node::{IMAGES, seen};
use crate::server::Server;

pub const TARGET: Target = Target { name: "stored", is_text: false, seeds, run };

const SYNC: u8 = 7;
const SEARCH_KIND: u8 = 0x0d;
const KEYS_OF_A_KIND: usize = 4;

/// For each image. A few keys stand for all with their kind and id, but a search index's are all different.
static ENTRIES: LazyLock<[Vec<[Vec<u8>; 2]>; 2]> = LazyLock::new(|| {
    [0, 1].map(|choice| {
        simulate(async move |tab| {
            let mut entries = Vec::<[Vec<u8>; 2]>::new();
            let mut visit = |key: &[u8], value: &[u8]| {
                let alike = entries.iter().filter(|entry| entry[0].get(..2) == key.get(..2)).count();
                if alike < KEYS_OF_A_KIND || key[0] == SEARCH_KIND {
                    entries.push([key.into(), value.into()]);
                }
                CONTINUE
            };
            let snapshot = IMAGES.pick(choice).open(&tab).await.store.last_seen();
            snapshot.scan(&KeyRange::all(), Direction::Forward, &mut visit).await.map(|_| entries).unwrap()
        })
    })
});

fn run(choice: u8, data: &[u8]) {
    let (Some((&at, value)), mut batch) = (data.split_first(), Batch::default()) else { return };
    let entries = &ENTRIES[usize::from(choice & 1)];
    batch.writes.push(&entries[usize::from(at) % entries.len()][0], Some(value));
    simulate(async move |tab| {
        let commit = async |store: &Lsm| store.commit(&store.last_seen(), batch).await.map(drop).unwrap();
        let node = IMAGES.pick(choice).open_after(&tab, commit).await;
        if choice >> 1 & 7 != SYNC {
            return node.probe(choice >> 1 & 7).await;
        }
        let other = IMAGES.pick(!choice).open(&tab).await;
        let (server, device) = if choice & 1 == 0 { (node, other) } else { (other, node) };
        seen(device.database.engine.unsent(10).await);
        if let Some(server) = Server::start(&server).await {
            server.sync(&device).await;
        }
    });
}

fn seeds() -> Vec<Vec<u8>> {
    let of_choice = |choice: usize| {
        let values = ENTRIES[choice & 1].iter().zip(0..=u8::MAX);
        values.map(move |([_, value], at)| seed(choice, [[&[at], &value[..]].concat()]))
    };
    (0..16).flat_map(of_choice).collect()
}
