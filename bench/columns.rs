//! Rows with a key of 20 bytes and five columns of 100, through either protocol. A write replaces its row.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crc::{CRC_8_SMBUS, Crc, Table};
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest, Md5};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use tabletide::auth::{DEV_ACCOUNT, DEV_KEY};
use tokio::io::AsyncWriteExt;

use super::{Connection, Load, count};

pub const BATCH_ROWS: u64 = 200;
const RANGE_ROWS: usize = 100;
const PARTITION: &str = "part";
const NAMES: [&str; 5] = ["c0", "c1", "c2", "c3", "c4"];
const COLUMN_BYTES: usize = 100;
static CRC: Crc<u8, Table<16>> = Crc::<u8, Table<16>>::new(&CRC_8_SMBUS);

#[derive(Clone, Copy)]
pub enum Protocol {
    Azure,
    Tablestore,
}

impl Protocol {
    pub fn named(name: &str) -> Self {
        match name {
            "azure" => Self::Azure,
            "tablestore" => Self::Tablestore,
            _ => panic!("there is no protocol {name}"),
        }
    }
}

/// The answer to GetRow or GetRange.
#[derive(Message)]
struct Rows {
    #[prost(bytes, tag = 2)]
    buffer: Vec<u8>,
}

#[derive(Message)]
struct BatchAnswer {
    #[prost(message, required, tag = 1)]
    table: TableAnswer,
}

#[derive(Message)]
struct TableAnswer {
    #[prost(message, repeated, tag = 2)]
    rows: Vec<RowAnswer>,
}

#[derive(Message)]
struct RowAnswer {
    #[prost(bool, tag = 1)]
    is_ok: bool,
}

/// Spread out, so that writes do not all go to one end.
fn row_key(id: u64) -> String {
    format!("{:016x}", id.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// In the lower half, so that a hundred rows follow.
fn range_start(id: u64) -> String {
    format!("{}{}", id % 8, &row_key(id)[1..])
}

fn put_number(tag: u32, number: u64, out: &mut Vec<u8>) {
    encode_key(tag, WireType::Varint, out);
    encode_varint(number, out);
}

fn put_bytes(tag: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// A PlainBuffer of strings, whose tags `src/service/tablestore/wire/plain_buffer.rs` names.
fn plain_buffer(key: &str, columns: &[(&str, &str)]) -> Vec<u8> {
    let (mut out, mut checksums) = (Vec::with_capacity(720), Vec::with_capacity(8));
    out.extend([0x75, 0, 0, 0, 1]);
    let length = |bytes: usize| (bytes as u32).to_le_bytes();
    for (at, (name, text)) in [("PartitionKey", PARTITION), ("RowKey", key)].iter().chain(columns).enumerate()
    {
        out.extend((at == 2).then_some(2));
        for piece in [&[3, 4][..], &length(name.len()), name.as_bytes(), &[5], &length(5 + text.len())] {
            out.extend_from_slice(piece);
        }
        let mut digest = CRC.digest();
        digest.update(name.as_bytes());
        for piece in [&[3][..], &length(text.len()), text.as_bytes()] {
            out.extend_from_slice(piece);
            digest.update(piece);
        }
        checksums.push(digest.finalize());
        out.extend([10, checksums[at]]);
    }
    checksums.push(0);
    out.extend([9, CRC.checksum(&checksums)]);
    out
}

impl Load {
    fn columns(&self, id: u64) -> [(&str, &str); 5] {
        let first = (id as usize).wrapping_mul(7919) % (self.text.len() - NAMES.len() * COLUMN_BYTES);
        std::array::from_fn(|at| (NAMES[at], &self.text[first + at * COLUMN_BYTES..][..COLUMN_BYTES]))
    }

    fn check_row(&self, answer: &[u8], id: u64) {
        assert_eq!(count(answer, &row_key(id)), 1);
        self.columns(id).iter().for_each(|(_, text)| assert_eq!(count(answer, text), 1));
    }

    fn json(&self, id: u64, out: &mut String) {
        write!(out, r#"{{"PartitionKey":"{PARTITION}","RowKey":"{}""#, row_key(id)).unwrap();
        self.columns(id).iter().for_each(|(name, text)| write!(out, r#","{name}":"{text}""#).unwrap());
        out.push('}');
    }

    /// Fields 2 and 3 of a write, alone or in a batch: the row, and the condition IGNORE.
    fn put_row(&self, id: u64, out: &mut Vec<u8>) {
        put_bytes(2, &plain_buffer(&row_key(id), &self.columns(id)), out);
        put_bytes(3, &[8, 0], out);
    }
}

impl Connection<'_> {
    pub async fn through_azure(&mut self, workload: &str, id: u64) {
        const JSON: &str = "application/json";
        let (load, path) =
            (self.load, |id| format!("/bench(PartitionKey='{PARTITION}',RowKey='{}')", row_key(id)));
        match workload {
            "get" => load.check_row(self.ask(200, "GET", [&path(id), "", JSON], "").await, id),
            "range" => {
                let query = format!(
                    "?$top={RANGE_ROWS}&$filter=PartitionKey%20eq%20'{PARTITION}'%20and%20RowKey%20ge%20'{}'",
                    range_start(id)
                );
                assert_eq!(
                    count(self.ask(200, "GET", ["/bench()", &query, JSON], "").await, "\"c4\":"),
                    RANGE_ROWS
                );
            }
            "insert" => {
                let mut body = String::with_capacity(640);
                load.json(id, &mut body);
                self.ask(204, "PUT", [&path(id), "", JSON], &body).await;
            }
            _ => self.changeset(id, |id| format!("PUT {}", path(id)), |id, body| load.json(id, body)).await,
        }
    }

    async fn call(&mut self, operation: &str, body: &[u8]) -> &[u8] {
        let (Load { port, iso_date, .. }, digest) = (self.load, STANDARD.encode(Md5::digest(body)));
        let signed = format!(
            "x-ots-accesskeyid:{DEV_ACCOUNT}\nx-ots-apiversion:2015-12-31\nx-ots-contentmd5:{digest}\nx-ots-date:{iso_date}\nx-ots-instancename:bench\n"
        );
        let mac = Hmac::<sha1::Sha1>::new_from_slice(DEV_KEY.as_bytes()).unwrap();
        let signature = STANDARD
            .encode(mac.chain_update(format!("/{operation}\nPOST\n\n{signed}")).finalize().into_bytes());
        self.sent = format!(
            "POST /{operation} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{}x-ots-signature: {signature}\r\nContent-Length: {}\r\n\r\n",
            signed.replace('\n', "\r\n"),
            body.len()
        )
        .into_bytes();
        self.sent.extend_from_slice(body);
        self.socket.write_all(&self.sent).await.unwrap();
        let (status, answer) = self.receive().await;
        assert_eq!(status, 200, "{}", String::from_utf8_lossy(answer));
        answer
    }

    pub async fn through_tablestore(&mut self, workload: &str, id: u64) {
        let (load, mut body) = (self.load, Vec::with_capacity(800));
        put_bytes(1, b"bench", &mut body);
        match workload {
            "get" => {
                put_bytes(2, &plain_buffer(&row_key(id), &[]), &mut body);
                put_number(5, 1, &mut body);
                load.check_row(&Rows::decode(self.call("GetRow", &body).await).unwrap().buffer, id);
            }
            "range" => {
                // Forward, one version, and the limit.
                [(2, 0), (5, 1), (6, RANGE_ROWS as u64)]
                    .iter()
                    .for_each(|it| put_number(it.0, it.1, &mut body));
                put_bytes(7, &plain_buffer(&range_start(id), &[]), &mut body);
                put_bytes(8, &plain_buffer("g", &[]), &mut body);
                let rows = Rows::decode(self.call("GetRange", &body).await).unwrap();
                assert_eq!(count(&rows.buffer, "\x02\0\0\0c4\x05"), RANGE_ROWS);
            }
            "insert" => {
                load.put_row(id, &mut body);
                self.call("PutRow", &body).await;
            }
            _ => {
                let mut change = Vec::new();
                for id in id..id + BATCH_ROWS {
                    change.clear();
                    put_number(1, 1, &mut change);
                    load.put_row(id, &mut change);
                    put_bytes(2, &change, &mut body);
                }
                let mut batch = Vec::new();
                put_bytes(1, &body, &mut batch);
                let rows = BatchAnswer::decode(self.call("BatchWriteRow", &batch).await).unwrap().table.rows;
                assert_eq!(rows.iter().filter(|row| row.is_ok).count() as u64, BATCH_ROWS);
            }
        }
    }
}
