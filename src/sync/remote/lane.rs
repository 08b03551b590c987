//! Gathers the calls that are waiting into one request, and repeats it until it gets through.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::Remote;
use crate::model::access::Stream;
use crate::model::runtime::boxed;
use crate::model::{Code, Result, limits};
use crate::sync::backoff::Backoff;
use crate::sync::link::Attempt;
use crate::sync::wire::{self, Answer, CALL_STRIDE, Call, Calls, Route};
use crate::{bail, error};

const READS_AT_ONCE: usize = 3;
const BATCH_CALLS: usize = 1024;
const BATCH_BYTES: usize = 512 << 10;
/// How long a call is retried for.
const PATIENCE_MILLIS: f64 = 20_000.0;
const GREETING_PATIENCE_MILLIS: f64 = 1000.0;

type Waiting = (Call, oneshot::Sender<Result<Answer>>);

pub struct Lane {
    /// Set for the lane that keeps order.
    stream: Option<Stream>,
    next_number: Cell<u64>,
    waiting: RefCell<VecDeque<Waiting>>,
    couriers: Cell<usize>,
}

impl Lane {
    pub fn new(stream: Option<Stream>) -> Self {
        Self { stream, next_number: Cell::new(0), waiting: RefCell::default(), couriers: Cell::new(0) }
    }

    fn next_batch(&self) -> Vec<Waiting> {
        let (mut waiting, mut bytes) = (self.waiting.borrow_mut(), 0);
        let fits = |(call, _): &&Waiting| {
            bytes += call.request.len();
            bytes <= BATCH_BYTES
        };
        let count = waiting.iter().take(BATCH_CALLS).take_while(fits).count().max(1).min(waiting.len());
        waiting.drain(..count).collect()
    }
}

impl Remote {
    fn lane(&self, is_ordered: bool) -> &Lane {
        if is_ordered { &self.ordered } else { &self.unordered }
    }

    /// Queues the call at once, whenever the answer is awaited.
    pub(super) fn send(
        self: &Rc<Self>,
        is_ordered: bool,
        call: Call,
    ) -> impl Future<Output = Result<Answer>> + use<> {
        let (lane, (sender, answer)) = (self.lane(is_ordered), oneshot::channel());
        if call.request.len() > limits::SYNCED_WRITE_BYTES {
            sender.send(Err(error!(LimitExceeded, "one call to a server carries at most 30 MiB"))).ok();
        } else {
            let number = lane.next_number.replace(lane.next_number.get() + CALL_STRIDE);
            lane.waiting.borrow_mut().push_back((Call { number, ..call }, sender));
            if lane.couriers.get() < if is_ordered { 1 } else { READS_AT_ONCE } {
                lane.couriers.update(|couriers| couriers + 1);
                self.link.runtime.spawn(boxed(self.clone().carry(is_ordered)));
            }
        }
        async {
            answer
                .await
                .unwrap_or_else(|_| Err(error!(OutcomeUnknown, "the server left the call unanswered")))
        }
    }

    async fn carry(self: Rc<Self>, is_ordered: bool) {
        let lane = self.lane(is_ordered);
        loop {
            let (calls, senders): (Vec<_>, Vec<_>) = lane.next_batch().into_iter().unzip();
            if calls.is_empty() {
                return lane.couriers.update(|couriers| couriers - 1);
            }
            match self.post_patiently(lane.stream, calls, PATIENCE_MILLIS).await {
                Ok(answers) => {
                    senders.into_iter().zip(answers).for_each(|(sender, answer)| drop(sender.send(answer)))
                }
                Err(error) => senders.into_iter().for_each(|sender| drop(sender.send(Err(error.clone())))),
            }
        }
    }

    pub(super) async fn greet(&self) -> Result<()> {
        self.post_patiently(None, Vec::new(), GREETING_PATIENCE_MILLIS).await.map(drop)
    }

    async fn post_patiently(
        &self,
        stream: Option<Stream>,
        calls: Vec<Call>,
        patience: f64,
    ) -> Result<Vec<Result<Answer>>> {
        let now = self.clock.as_ref().map(|clock| clock.now());
        let answered_below = calls.first().map_or(0, |call| call.number);
        let (body, runtime) =
            (Bytes::from(wire::encode(&Calls { stream, answered_below, now, calls })), &*self.link.runtime);
        let (mut backoff, mut is_in_doubt, deadline) =
            (Backoff::default(), false, runtime.uptime() + patience);
        loop {
            let attempt: Attempt<Vec<Result<Answer>>> =
                self.wallet.post(&self.link, Route::Call, body.clone()).await;
            let failure = match attempt {
                Ok(answers) if is_in_doubt => {
                    return Ok(answers.into_iter().map(unless_refused_unrun).collect());
                }
                Ok(answers) => return Ok(answers),
                Err(failure) => failure,
            };
            is_in_doubt |= failure.is_in_doubt && stream.is_some();
            let pause = backoff.next(failure.retry_after_millis, runtime);
            match failure.error {
                error if error.code().is_retryable() && runtime.uptime() + pause < deadline => {
                    runtime.sleep(pause).await
                }
                error if is_in_doubt => bail!(OutcomeUnknown, "the call may have taken effect: {error}"),
                error => return Err(error),
            }
        }
    }
}

/// A token's permissions are checked before the ledger is, so they say nothing of an earlier attempt.
fn unless_refused_unrun(answer: Result<Answer>) -> Result<Answer> {
    answer.map_err(|error| match error.code() {
        Code::Forbidden => {
            error!(OutcomeUnknown, "the call may have taken effect under an earlier token: {error}")
        }
        _ => error,
    })
}
