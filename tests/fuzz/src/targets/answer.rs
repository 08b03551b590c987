//! A server's answers to the exchanges of one table, as a device installs them.

use bytes::Bytes;
use tabletide::model::exchange::{Position, Response};
use tabletide::sync::wire;

use super::{Target, parts, seed, simulate};
use crate::node::{IMAGES, Image, seen};
use crate::server::Server;

pub const TARGET: Target = Target { name: "answer", is_text: false, seeds, run };

fn devices() -> [&'static Image; 2] {
    [&IMAGES.new_device, &IMAGES.device]
}

fn run(choice: u8, data: &[u8]) {
    let responses: Vec<Response> = parts(data).iter().filter_map(|body| wire::decode(body).ok()).collect();
    if responses.is_empty() {
        return;
    }
    simulate(async move |tab| {
        let device = devices()[usize::from(choice & 1)].open(&tab).await;
        let engine = &device.database.engine;
        let tables = engine.backlogs(true).await.unwrap();
        let id = tables[usize::from(choice >> 1 & 3) % tables.len()].id;
        for response in responses {
            let Some(outgoing) = seen(engine.outgoing(id, 1 << 16).await) else { break };
            seen(engine.install(outgoing, response).await);
        }
        seen(engine.outgoing(id, 1 << 16).await);
        seen(engine.backlogs(true).await);
        seen(engine.unsent(10).await);
        device.probe(choice >> 3).await;
    });
}

/// By device and table.
pub fn exchanges() -> [Vec<Vec<[Bytes; 2]>>; 2] {
    devices().map(|device| {
        simulate(async |tab| {
            let server = Server::start(&IMAGES.server.open(&tab).await).await.unwrap();
            server.sync(&device.open(&tab).await).await
        })
    })
}

fn seeds() -> Vec<Vec<u8>> {
    let fork = wire::encode(&Response::Forked(vec![Position { epoch: 1, change: 2 }; 2]));
    let mut seeds = vec![seed(1, [fork])];
    for (device, tables) in exchanges().iter().enumerate() {
        for (table, exchanges) in tables.iter().enumerate() {
            let responses = || exchanges.iter().map(|[_, response]| response);
            seeds.extend((0..7).map(|probe| seed(device | table << 1 | probe << 3, responses())));
        }
    }
    seeds
}
