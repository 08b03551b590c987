//! A load generator for a server on loopback that has the development account. It checks every answer.
//!
//! ```text
//! load PORT fill FIRST END          inserts those entities, in batches
//! load PORT get|range STORED SECS   reads among the first STORED
//! load PORT insert|batch FIRST SECS inserts from FIRST on
//! load PORT idle CLIENTS SECS       holds that many requests that wait for a change
//! ```
//!
//! With `azure` or `tablestore` after those, it has the rows of `columns.rs` and speaks that protocol.
//! It prints the entities that it has done, the seconds that took, and its own share of a core.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod columns;

use std::cell::Cell;
use std::fmt::Write;
use std::time::{Instant, SystemTime};

use futures_util::future::join_all;
use memchr::memmem;
use tabletide::auth::{AccountKey, DEV_ACCOUNT, DEV_KEY, shared_key_lite};
use tabletide::model::Result;
use tabletide::sync::wire::{self, Heard, Route, Topic, Topics};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use self::columns::Protocol;

const CONNECTIONS: usize = 32;
const TEXT_BYTES: usize = 900;

struct Load {
    port: u16,
    key: AccountKey,
    date: String,
    iso_date: String,
    /// Random words, of which each entity has a piece.
    text: String,
    protocol: Option<Protocol>,
}

struct Connection<'a> {
    load: &'a Load,
    socket: TcpStream,
    received: Vec<u8>,
    sent: Vec<u8>,
}

/// Spreads the keys, so that inserts do not all go to one end.
fn row_key(id: u64) -> String {
    format!("{:08x}", (id as u32).wrapping_mul(0x9e37_79b1))
}

fn count(body: &[u8], text: &str) -> usize {
    memmem::find_iter(body, text).count()
}

impl Load {
    fn entity(&self, id: u64, out: &mut String) {
        let (key, start) = (row_key(id), (id as usize).wrapping_mul(7919) % (self.text.len() - TEXT_BYTES));
        let text = &self.text[start..start + TEXT_BYTES];
        write!(out, r#"{{"PartitionKey":"p","RowKey":"{key}","count":{id},"price":{}.25,"done":true,"text":"{text}"}}"#, id % 1000).unwrap();
    }

    async fn connect(&self) -> Connection<'_> {
        let socket = TcpStream::connect(("127.0.0.1", self.port)).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Connection { load: self, socket, received: Vec::new(), sent: Vec::new() }
    }
}

impl Connection<'_> {
    async fn send(&mut self, method: &str, path: &str, query: &str, kind: &str, body: &[u8]) {
        let (Load { port, key, date, .. }, path) = (self.load, format!("/{DEV_ACCOUNT}{path}"));
        let (proof, length) = (shared_key_lite(DEV_ACCOUNT, key, date, &path), body.len());
        self.sent = format!(
            "{method} {path}{query} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: {proof}\r\nx-ms-date: {date}\r\nx-ms-version: 2019-02-02\r\n\
             DataServiceVersion: 3.0\r\nAccept: application/json;odata=minimalmetadata\r\nPrefer: return-no-content\r\n\
             Content-Type: {kind}\r\nContent-Length: {length}\r\n\r\n"
        )
        .into_bytes();
        self.sent.extend_from_slice(body);
        self.socket.write_all(&self.sent).await.unwrap();
    }

    /// A chunked body keeps its chunks' headers.
    async fn receive(&mut self) -> (u16, &[u8]) {
        self.received.clear();
        let (status, start) = loop {
            self.received.reserve(4096);
            assert!(self.socket.read_buf(&mut self.received).await.unwrap() > 0, "the server hung up");
            let mut headers = [httparse::EMPTY_HEADER; 32];
            let mut response = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(start) = response.parse(&self.received).unwrap() else { continue };
            let header = |name: &str| response.headers.iter().find(|it| it.name.eq_ignore_ascii_case(name));
            let length =
                header("content-length").map_or(0, |it| str::from_utf8(it.value).unwrap().parse().unwrap());
            let is_chunked = header("transfer-encoding").is_some();
            if if is_chunked {
                self.received.ends_with(b"\r\n0\r\n\r\n")
            } else {
                self.received.len() == start + length
            } {
                break (response.code.unwrap(), start);
            }
        };
        (status, &self.received[start..])
    }

    async fn ask(
        &mut self,
        expected: u16,
        method: &str,
        [path, query, kind]: [&str; 3],
        body: &str,
    ) -> &[u8] {
        self.send(method, path, query, kind, body.as_bytes()).await;
        let (status, answer) = self.receive().await;
        assert_eq!(status, expected, "{}", String::from_utf8_lossy(answer));
        answer
    }

    async fn create_table(&mut self) {
        self.send("POST", "/Tables", "", "application/json", br#"{"TableName":"bench"}"#).await;
        assert!([204, 409].contains(&self.receive().await.0));
    }

    async fn get(&mut self, id: u64) {
        let path = format!("/bench(PartitionKey='p',RowKey='{}')", row_key(id));
        assert_eq!(
            count(
                self.ask(200, "GET", [&path, "", "application/json"], "").await,
                &format!("\"count\":{id},")
            ),
            1
        );
    }

    async fn range(&mut self, id: u64) {
        // In the lower half, so that a hundred follow.
        let query = format!(
            "?$top=100&$filter=PartitionKey%20eq%20'p'%20and%20RowKey%20ge%20'{}{}'",
            id % 8,
            &row_key(id)[1..]
        );
        assert_eq!(
            count(self.ask(200, "GET", ["/bench()", &query, "application/json"], "").await, "\"RowKey\""),
            100
        );
    }

    async fn insert(&mut self, id: u64) {
        let mut body = String::with_capacity(1100);
        self.load.entity(id, &mut body);
        self.ask(204, "POST", ["/bench", "", "application/json"], &body).await;
    }

    async fn batch(&mut self, first: u64) {
        let load = self.load;
        self.changeset(first, |_| "POST /bench".into(), |id, body| load.entity(id, body)).await;
    }

    /// `request` gives an entity's method and path.
    async fn changeset(
        &mut self,
        first: u64,
        request: impl Fn(u64) -> String,
        entity: impl Fn(u64, &mut String),
    ) {
        let mut body = String::with_capacity(140_000)
            + "--batch_1\r\nContent-Type: multipart/mixed; boundary=changeset_1\r\n\r\n";
        let account = format!("http://127.0.0.1:{}/{DEV_ACCOUNT}", self.load.port);
        for id in first..first + 100 {
            let request = request(id);
            let (method, path) = request.split_once(' ').unwrap();
            write!(
                body,
                "--changeset_1\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\n{method} {account}{path} HTTP/1.1\r\n\
                 Content-Type: application/json\r\nAccept: application/json;odata=minimalmetadata\r\nPrefer: return-no-content\r\nDataServiceVersion: 3.0\r\n\r\n"
            )
            .unwrap();
            entity(id, &mut body);
            body += "\r\n";
        }
        body += "--changeset_1--\r\n--batch_1--\r\n";
        assert_eq!(
            count(
                self.ask(202, "POST", ["/$batch", "", "multipart/mixed; boundary=batch_1"], &body).await,
                "HTTP/1.1 204"
            ),
            100
        );
    }

    /// The first wait has no ticket, so it is answered at once with one.
    async fn go_idle(&mut self, client: u64) {
        let partition = tabletide::model::order::encoded(tabletide::model::value::Value::String(
            client.to_string().as_bytes(),
        ));
        let body = |since| {
            wire::encode(&Topics(vec![Topic {
                table: "bench".into(),
                token: None,
                partition: partition.clone(),
                since,
            }]))
        };
        self.send("POST", Route::Wait.path(), "", "", &body(Default::default())).await;
        let heard = wire::decode::<Vec<Result<Heard>>>(self.receive().await.1).unwrap().remove(0).unwrap();
        self.send("POST", Route::Wait.path(), "", "", &body(heard.ticket)).await;
    }
}

async fn run(load: &Load, workload: &str, start: u64, extent: u64) -> u64 {
    load.connect().await.create_table().await;
    let (began, done) = (Instant::now(), Cell::new(0));
    if workload == "idle" {
        let mut clients = Vec::new();
        for client in 0..start {
            clients.push(load.connect().await);
            clients.last_mut().unwrap().go_idle(client).await;
        }
        println!("waiting");
        tokio::time::sleep(std::time::Duration::from_secs(extent)).await;
        assert!(
            clients.iter().all(|client| client.socket.try_read(&mut [0]).is_err()),
            "a client was answered"
        );
        return start;
    }
    let step = match (workload, load.protocol) {
        ("get" | "insert", _) => 1,
        ("fill" | "batch", Some(Protocol::Tablestore)) => columns::BATCH_ROWS,
        _ => 100,
    };
    let work = async |_| {
        let mut connection = load.connect().await;
        while if workload == "fill" {
            start + done.get() < extent
        } else {
            began.elapsed().as_secs() < extent
        } {
            let next = done.replace(done.get() + step);
            let is_read = matches!(workload, "get" | "range");
            let id = if is_read { fastrand::Rng::with_seed(next).u64(..start) } else { start + next };
            match (workload, load.protocol) {
                (_, Some(Protocol::Azure)) => connection.through_azure(workload, id).await,
                (_, Some(Protocol::Tablestore)) => connection.through_tablestore(workload, id).await,
                ("get", None) => connection.get(id).await,
                ("range", None) => connection.range(id).await,
                ("insert", None) => connection.insert(id).await,
                _ => connection.batch(id).await,
            }
        }
    };
    join_all((0..CONNECTIONS).map(work)).await;
    done.get()
}

/// Linux only; elsewhere 0.
fn seconds_on_cpu() -> f64 {
    let nanos = std::fs::read_to_string("/proc/self/schedstat")
        .ok()
        .and_then(|it| it.split(' ').next()?.parse::<f64>().ok());
    nanos.unwrap_or(0.0) / 1e9
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let number = |at: usize| arguments[at].parse::<u64>().expect("see the top of bench/load.rs");
    rlimit::increase_nofile_limit(u64::MAX).ok();
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<String> =
        (0..4096).map(|_| (0..random.usize(3..10)).map(|_| random.lowercase()).collect()).collect();
    let text = (0..300_000).map(|_| &*words[random.usize(..words.len())]).collect::<Vec<_>>().join(" ");
    let load = Load {
        port: number(1) as u16,
        key: AccountKey::parse(DEV_KEY).unwrap(),
        date: httpdate::fmt_http_date(SystemTime::now()),
        iso_date: format!(
            "{:.3}",
            jiff::Timestamp::from_second(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64).unwrap()
        ),
        text,
        protocol: arguments.get(5).map(|name| Protocol::named(name)),
    };
    let (began, cpu) = (Instant::now(), seconds_on_cpu());
    let done = run(&load, &arguments[2], number(3), number(4)).await;
    let seconds = began.elapsed().as_secs_f64();
    println!("{done} {seconds} {}", (seconds_on_cpu() - cpu) / seconds);
}
