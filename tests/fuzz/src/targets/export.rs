//! The pieces of an export, which the harness frames, or a whole file. What it brings is then used.

use tabletide::kv::lsm::FORMAT;
use tabletide::model::codec::serialize;
use tabletide::transfer::archive::{Kind, MAGIC, Piece, Unframer};
use xxhash_rust::xxh64::xxh64;

use super::rows::{export, import};
use super::{Target, parts, seed, simulate};
use crate::node::{IMAGES, Image, seen};
use crate::notation;
use crate::server::Server;

pub const TARGET: Target = Target { name: "export", is_text: false, seeds, run };

const SYNC: u8 = 7;

fn run(choice: u8, data: &[u8]) {
    let file = if data.starts_with(MAGIC) { data.to_vec() } else { framed(parts(data)) };
    simulate(async move |tab| {
        let node = if choice & 8 > 0 { IMAGES.device.clone() } else { Image::default() }.open(&tab).await;
        if seen(import(&node, None, notation::value("{ replace: true }"), file.chunks(999)).await).is_none() {
            return;
        }
        match choice & 7 {
            SYNC => drop(Server::start(&IMAGES.server.open(&tab).await).await.unwrap().sync(&node).await),
            probe => node.probe(probe).await,
        }
    });
}

fn framed(pieces: Vec<Vec<u8>>) -> Vec<u8> {
    let mut file = [MAGIC, &[Kind::Export as u8, FORMAT]].concat();
    for (piece, position) in pieces.into_iter().chain([serialize(&Piece::End)]).zip(0_u64..) {
        let stored = lz4_flex::block::compress(&piece);
        file.extend([stored.len(), piece.len()].iter().flat_map(|&size| (size as u32).to_le_bytes()));
        file.extend(xxh64(&stored, position << 32 | piece.len() as u64).to_le_bytes());
        file.extend(stored);
    }
    file
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for image in [&IMAGES.server, &IMAGES.new_device, &IMAGES.device] {
        for table in ["jobs", "log", "wide"] {
            let options = notation::value(format!("{{ tables: [{table}] }}"));
            let file = simulate(async |tab| export(&image.open(&tab).await, None, options).await.unwrap());
            let mut unframer = Unframer::new(Kind::Export);
            unframer.feed(&file);
            let pieces = std::iter::from_fn(|| unframer.next_piece().unwrap());
            let pieces: Vec<_> = pieces.map(|piece| serialize(&piece)).collect();
            seeds.extend((0..8).map(|choice| seed(choice, &pieces)).chain([seed(8, [file])]));
        }
    }
    seeds
}
