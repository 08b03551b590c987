//! A client that waits for a change waits here, and the shards may sleep until there is one.

use std::collections::BTreeSet;

use futures_util::future::select_all;

use super::Gatherer;
use crate::model::Result;
use crate::model::runtime::unless;
use crate::service::Admitted;
use crate::service::edge::letters::{Ask, Envelope, answer_in, object_name};
use crate::sync::wire::{self, Heard, Topic, Topics, WAIT_MILLIS};

impl Gatherer {
    pub(super) async fn wait(&self, admitted: &Admitted, request: &Envelope) -> Result<Vec<u8>> {
        let (Topics(topics), service, runtime) =
            (wire::decode(&request.body)?, &self.service, &self.site.runtime);
        let (mut members, mut patience) = (BTreeSet::new(), WAIT_MILLIS);
        for topic in &topics {
            let slot = service.credential_for(admitted, topic).and_then(|credential| {
                let grant = service.grant(&credential)?;
                grant
                    .expires_on
                    .iter()
                    .for_each(|expiry| patience = patience.min((expiry - runtime.now() + 1) as f64));
                Ok(service
                    .engine
                    .known_catalog()
                    .table(&topic.table)?
                    .only_slot(&grant.caller(), &topic.partition))
            });
            match slot {
                Ok(None) => members.extend(0..self.map.members.len()),
                // A shard says what is wrong with a topic.
                slot => members.extend([self.map.owner(slot.ok().flatten().unwrap_or(0))]),
            }
        }
        let listen = |&at: &usize| {
            let ask = Ask::Wait { request: request.clone(), is_counted: members.first() == Some(&at) };
            let letter = self.site.letter(Some(self.map.stamp(at)), ask);
            self.site.post.await_answer(&object_name(self.map.members[at].id), letter)
        };
        let first = async {
            if members.is_empty() {
                std::future::pending().await
            } else {
                select_all(members.iter().map(listen)).await.0
            }
        };
        let heard: Vec<Result<Heard>> = match unless(runtime.sleep(patience), first).await {
            Some(answer) => answer_in::<Envelope>(&answer?)?.read()?,
            None => topics
                .iter()
                .map(|topic| {
                    service
                        .check_topic(admitted, topic)
                        .map(|()| Heard { has_changed: false, ticket: topic.since })
                })
                .collect(),
        };
        // One shard cannot say that the others had no change.
        let vouched = |(heard, topic): (Result<Heard>, &Topic)| {
            heard.map(|heard| if heard.has_changed { heard } else { Heard { ticket: topic.since, ..heard } })
        };
        Ok(wire::encode(&heard.into_iter().zip(&topics).map(vouched).collect::<Vec<_>>()))
    }
}
