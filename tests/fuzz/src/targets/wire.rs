//! The bodies of the native routes, with a token for everything or for one partition.

use tabletide::model::exchange::Ticket;
use tabletide::sync::wire::{Call, Calls, Route, Topic, Topics, encode};

use super::{Target, calls, parts, seed, simulate};
use crate::node::IMAGES;
use crate::notation;
use crate::server::Server;

pub const TARGET: Target = Target { name: "wire", is_text: false, seeds, run };

const CONFINED: u8 = 4;

fn run(choice: u8, data: &[u8]) {
    let (route, bodies) = (Route::ALL[usize::from(choice & 3) % 3], parts(data));
    simulate(async move |tab| {
        let server = Server::start(&IMAGES.server.open(&tab).await).await.unwrap();
        for body in bodies {
            server.post(route, &body, choice & CONFINED > 0).await;
        }
    });
}

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (at, calls) in calls::seeds().iter().enumerate() {
        let numbered = notation::values(&calls[1..]).into_iter().zip(1..);
        let calls = numbered.map(|(request, number)| Call { number: number << 20, ..Call::of(request.0) });
        let calls = Calls { stream: Some([7; 16]), calls: calls.collect(), ..Calls::default() };
        seeds.push(seed(at % 2 * usize::from(CONFINED), [encode(&calls)]));
    }
    for exchanges in super::answer::exchanges().concat() {
        // Twice, as after a lost answer.
        seeds.push(seed(1, exchanges.iter().chain(&exchanges).map(|[request, _]| request)));
    }
    let since = Ticket { epoch: 1, version: 0 };
    let topic = Topic { table: "jobs".into(), token: None, partition: vec![7, b'b', 0], since };
    seeds.push(seed(2, [encode(&Topics(vec![topic]))]));
    seeds
}
