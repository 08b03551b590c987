//! Takes one request from axum, through the front, to the engine's thread and back.

use std::io::Read;
use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::body::Body;
use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::runtime::wall_clock;
use super::worker::{Mailbox, Message};
use crate::auth::Peer;
use crate::model::{Error, Result, limits};
use crate::service::{Front, Route, Share, TEXT, Visit, respond, text_of, too_large};
use crate::{bail, error};

const STALL: Duration = Duration::from_secs(30);
/// A body is held as it came, decoded, and in the commit that it becomes.
const COPIES: usize = 3;
const INFLATE_BYTES: u64 = 256 << 10;

pub struct Handler {
    pub front: Arc<Front>,
    pub mailbox: Mailbox,
    pub is_healthy: Arc<AtomicBool>,
    pub trusts_proxy: bool,
}

impl Handler {
    pub async fn handle(&self, request: Request<Body>, peer: Peer) -> Response<Body> {
        let (started, (head, mut body)) = (Instant::now(), request.into_parts());
        let (route, peer) =
            (self.front.route(&head), if self.trusts_proxy { forwarded(&head, peer) } else { peer });
        let mut visit = Visit::new(&head, route, peer);
        let outcome = match route {
            Route::Preflight => Ok(self.front.preflight(&head)),
            Route::Health if self.is_healthy.load(Relaxed) => Ok(respond(StatusCode::OK, TEXT, "ok\n")),
            Route::Health => Err(error!(StorageUnavailable, "a write to the disk has failed")),
            _ => self.pass_on(head, &mut visit, &mut body).await,
        };
        if outcome.is_err() {
            discard(body).await;
        }
        let mut response = outcome.unwrap_or_else(|error| self.front.refuse(route, &error, wall_clock()));
        self.front.conclude(&visit, &mut response, (wall_clock(), started.elapsed().as_secs_f64()));
        response.map(Body::from)
    }

    async fn pass_on(&self, head: Parts, visit: &mut Visit, body: &mut Body) -> Result<Response<Bytes>> {
        let request = self.front.admit(head, visit, wall_clock())?;
        check_size(crate::service::body_length(&request.head).unwrap_or(0))?;
        let body = match text_of(&request.head.headers, header::CONTENT_ENCODING) {
            None | Some("identity") => read(body, &request.memory).await?,
            Some("gzip") => {
                let (packed, memory) = (read(body, &request.memory).await?, request.memory.clone());
                tokio::task::spawn_blocking(move || inflate(&packed, &memory))
                    .await
                    .map_err(|_| stopping())??
            }
            Some(_) => bail!(InvalidArgument, "the only Content-Encoding that the server reads is gzip"),
        };
        let (sender, response) = oneshot::channel();
        self.mailbox
            .send(Message::Request(Box::new(request), body.into(), sender))
            .map_err(|_| stopping())?;
        response.await.map_err(|_| error!(OutcomeUnknown, "the server stopped during the request"))
    }
}

fn stopping() -> Error {
    error!(Overloaded, "the server is stopping")
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > limits::REQUEST_BYTES { Err(too_large()) } else { Ok(()) }
}

async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>> {
    let frame = timeout(STALL, body.frame()).await.ok().and_then(|frame| frame.transpose().ok());
    let frame = frame.ok_or_else(|| error!(InvalidArgument, "the body broke off"))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

async fn read(body: &mut Body, memory: &Share) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(body).await? {
        check_size(bytes.len() + chunk.len())?;
        memory.grow(COPIES * chunk.len())?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn inflate(packed: &[u8], memory: &Share) -> Result<Vec<u8>> {
    let (mut decoder, mut bytes) = (flate2::bufread::GzDecoder::new(packed), Vec::new());
    loop {
        match (&mut decoder).take(INFLATE_BYTES).read_to_end(&mut bytes) {
            Ok(0) => return Ok(bytes),
            Ok(more) => check_size(bytes.len()).and_then(|()| memory.grow(COPIES * more))?,
            Err(_) => bail!(InvalidArgument, "the body is not valid gzip"),
        }
    }
}

/// A client that is cut off while it sends sees a broken connection, and never the reason.
async fn discard(mut body: Body) {
    let mut left = 2 * limits::REQUEST_BYTES;
    let all = async {
        while let Ok(Some(chunk)) = next_chunk(&mut body).await
            && chunk.len() < left
        {
            left -= chunk.len();
        }
    };
    timeout(Duration::from_secs(2), all).await.ok();
}

/// The last entries are the trusted proxy's own; a client can put what it likes before them.
fn forwarded(head: &Parts, peer: Peer) -> Peer {
    let last = |name| {
        head.headers.get_all(name).iter().next_back()?.to_str().ok()?.rsplit(',').next().map(str::trim)
    };
    // Some proxies add the port. What is no address must not pass for the proxy's own.
    let parse = |text: &str| {
        text.parse().or(text.parse::<SocketAddr>().map(|it| it.ip())).unwrap_or(Ipv6Addr::UNSPECIFIED.into())
    };
    Peer {
        address: last("x-forwarded-for").map_or(peer.address, parse),
        is_secure: last("x-forwarded-proto").map_or(peer.is_secure, |protocol| protocol == "https"),
    }
}
