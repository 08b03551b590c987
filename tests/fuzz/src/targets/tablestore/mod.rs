//! Tablestore's requests, which the harness digests and signs.

mod encode;
mod requests;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::Request;
use md5::{Digest, Md5};
use tabletide::auth::{DEV_ACCOUNT, DEV_KEY};
use tabletide::model::codec::put_sized;
use tabletide::model::value::Value;

use super::{Target, seed, simulate, text_seeds};
use crate::node::IMAGES;
use crate::notation;
use crate::server::Server;
use crate::world::START_TIME;

/// Operations and their messages, in turn. `$last` is what the last answer of one short string had.
pub const MESSAGES: Target =
    Target { name: "tablestore", is_text: true, seeds: || text_seeds(requests::ALL), run: run_messages };

/// A row's own bytes. Its checksums have eight bits, which libFuzzer finds from the comparisons.
pub const PLAIN_BUFFER: Target =
    Target { name: "plainBuffer", is_text: false, seeds: row_seeds, run: run_row };

const ROW_OPERATIONS: [(&str, &str); 4] = [
    ("PutRow", "[[[team a] [id 1]] [[a 1.5 null 1800000000000] [b true] [c #00] [d é]]]"),
    ("UpdateRow", "[[[team a] [id 1]] [[count 1 4] [text null 1] [old null 3 5]]]"),
    ("DeleteRow", "[[[team a] [id 1]] true]"),
    ("GetRow", "[[[team a] [id 1]]]"),
];

fn run_messages(_: u8, data: &[u8]) {
    let values = notation::values(data);
    simulate(async move |tab| {
        // A stream's id has the time in it.
        tab.wall_clock.set(Some(START_TIME + 60_000));
        let (server, mut last) = (Server::start(&IMAGES.server.open(&tab).await).await.unwrap(), Vec::new());
        for pair in values.chunks_exact(2) {
            let (Some(operation), Value::Object(fields)) = (pair[0].value().as_str(), pair[1].value()) else {
                continue;
            };
            let Some(request) = signed(operation, encode::message(fields, &last)) else { continue };
            if let [0x0a, length, name @ ..] = &server.serve(request).await[..]
                && name.len() == usize::from(*length)
                && name.iter().all(u8::is_ascii_graphic)
            {
                last = name.to_vec();
            }
        }
    });
}

fn run_row(choice: u8, row: &[u8]) {
    let operation = ROW_OPERATIONS[usize::from(choice) % 4].0;
    let mut body = b"\x0a\x03log\x12".to_vec();
    put_sized(&mut body, row);
    // The most versions, or a condition that always holds.
    body.extend(if operation == "GetRow" { &b"\x28\x01"[..] } else { b"\x1a\x02\x08\x00" });
    let request = signed(operation, body).unwrap();
    simulate(async |tab| Server::start(&IMAGES.server.open(&tab).await).await.unwrap().serve(request).await);
}

fn row_seeds() -> Vec<Vec<u8>> {
    let row = |text| match notation::value(text).value() {
        Value::Array(items) => encode::plain_buffer(items),
        _ => unreachable!(),
    };
    ROW_OPERATIONS.iter().enumerate().map(|(choice, (_, text))| seed(choice, [row(text)])).collect()
}

fn signed(operation: &str, body: Vec<u8>) -> Option<Request<Bytes>> {
    let headers = [
        ("x-ots-accesskeyid", DEV_ACCOUNT),
        ("x-ots-contentmd5", &STANDARD.encode(Md5::digest(&body))),
        ("x-ots-date", "2027-01-15T08:00:00.000Z"),
    ];
    let (mut request, mut text) = (Request::post(format!("/{operation}")), format!("/{operation}\nPOST\n\n"));
    for (name, value) in headers {
        request = request.header(name, value);
        text += &format!("{name}:{value}\n");
    }
    let mac = Hmac::<sha1::Sha1>::new_from_slice(DEV_KEY.as_bytes()).ok()?.chain_update(text);
    request.header("x-ots-signature", STANDARD.encode(mac.finalize().into_bytes())).body(body.into()).ok()
}
