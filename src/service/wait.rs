//! Holds a request until one of its topics has changed, or its token no longer holds.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::Notify;

use super::Service;
use super::front::{Admitted, authenticate};
use crate::auth::Credential;
use crate::kv::Store;
use crate::model::Result;
use crate::model::exchange::Ticket;
use crate::model::runtime::{Task, either};
use crate::sync::wire::{self, Heard, Topic, Topics, WAIT_MILLIS};
use crate::table::Bell;

impl<S: Store> Service<S> {
    pub(super) async fn wait(
        &self,
        request: &Admitted,
        body: Bytes,
        abandoned: Task<'_, ()>,
    ) -> Result<Vec<u8>> {
        let Topics(topics) = wire::decode(&body)?;
        drop(body);
        request.memory.grow(topics.len() * 1024)?;
        let (wake, present) = (Rc::<Notify>::default(), self.engine.ticket().await?);
        let mut patience = WAIT_MILLIS;
        let hang = |topic| self.hang_bells(request, topic, present, &wake, &mut patience);
        let bells: Vec<_> = topics.iter().map(hang).collect();
        if bells.iter().all(|bells| matches!(bells, Ok(Some(_)))) && !self.is_draining.get() {
            self.front.metrics.waiting.inc();
            // A policy is part of its table's definition, so revoking one rings a bell.
            let news = either(wake.notified(), self.unsettled.notified());
            either(news, either(abandoned, self.runtime.doze(patience))).await;
            self.front.metrics.waiting.dec();
        }
        let ticket = self.engine.ticket().await?;
        let heard = |(topic, bells): (&Topic, Result<Option<[Bell; 2]>>)| {
            let has_changed = bells?.is_none_or(|bells| bells.iter().any(Bell::has_rung));
            self.check_topic(request, topic).map(|()| Heard { has_changed, ticket })
        };
        Ok(wire::encode(&topics.iter().zip(bells).map(heard).collect::<Vec<Result<Heard>>>()))
    }

    pub(super) fn check_topic(&self, request: &Admitted, topic: &Topic) -> Result<()> {
        self.grant(&self.credential_for(request, topic)?)?.rights(&topic.table)?.check_read()
    }

    /// By the keys that the account has now.
    pub(super) fn credential_for(&self, request: &Admitted, topic: &Topic) -> Result<Credential> {
        let account = self.front.account();
        match &topic.token {
            Some(token) => account.check_token(token, request.peer),
            None if Arc::ptr_eq(&account, &request.account) => Ok(request.credential.clone()),
            None => authenticate(&account, &request.head, request.peer, self.runtime.now()),
        }
    }

    /// `None` if the ticket is from before the server's start.
    fn hang_bells(
        &self,
        request: &Admitted,
        topic: &Topic,
        present: Ticket,
        wake: &Rc<Notify>,
        patience: &mut f64,
    ) -> Result<Option<[Bell; 2]>> {
        let credential = self.credential_for(request, topic)?;
        let grant = self.grant(&credential)?;
        grant.rights(&topic.table)?.check_read()?;
        grant
            .expires_on
            .iter()
            .for_each(|expiry| *patience = patience.min((expiry - self.runtime.now() + 1) as f64));
        let hang = || {
            self.engine.bells_for(&topic.table, &topic.partition, &grant.caller(), topic.since.version, wake)
        };
        // A ticket from other shards may be ahead of this one.
        (present.covers(topic.since) || self.engine.is_sharded() && present.epoch == topic.since.epoch)
            .then(hang)
            .transpose()
    }
}
