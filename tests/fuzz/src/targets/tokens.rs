//! What is within page tokens, tunnel positions and export cursors.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tabletide::model::value::Owned;

use super::{Target, seed, simulate};
use crate::node::IMAGES;

pub const TARGET: Target = Target { name: "tokens", is_text: false, seeds, run };

/// Calls that give a token, and calls that take it.
const CALLS: [[&str; 2]; 9] = [
    ["[page jobs {} { size: 1 }]", "[page jobs { limit: 3 } { token: $last }]"],
    [
        "[page jobs { orderBy: [due title] } { size: 1 }]",
        "[page jobs { orderBy: [due title] } { size: 1 token: $last }]",
    ],
    [
        "[page jobs { index: byStatus reverse: true } { size: 1 }]",
        "[page jobs { index: byStatus reverse: true } { token: $last }]",
    ],
    ["[search jobs { limit: 1 }]", "[search jobs { token: $last }]"],
    [
        "[search jobs { limit: 1 sort: [status hours] }]",
        "[search jobs { sort: [status hours] token: $last }]",
    ],
    [
        "[readTunnel jobs feed { limit: 1 }]",
        "[readTunnel jobs feed { position: $last }] [checkpoint jobs feed $last] [readTunnel jobs feed]",
    ],
    [
        "[createTunnel jobs t] [readTunnel jobs t { limit: 1 }]",
        "[checkpoint jobs t $last] [readTunnel jobs t { position: $last }] [describeTable jobs]",
    ],
    ["[export]", "[export $last] [export $last]"],
    ["[export undefined [jobs log]] [export $last]", "[export $last] [backup $last]"],
];

fn run(choice: u8, data: &[u8]) {
    let ([first, next], token) = (CALLS[usize::from(choice) % CALLS.len()], URL_SAFE_NO_PAD.encode(data));
    simulate(async move |tab| {
        let node = IMAGES.server.open(&tab).await;
        node.run(first, Owned::default()).await;
        node.run(next, Owned::text(&token)).await;
    });
}

fn seeds() -> Vec<Vec<u8>> {
    let token =
        |first| simulate(async move |tab| IMAGES.server.open(&tab).await.run(first, Owned::default()).await);
    (0..CALLS.len())
        .map(|choice| seed(choice, URL_SAFE_NO_PAD.decode(token(CALLS[choice][0]).value().as_str().unwrap())))
        .collect()
}
