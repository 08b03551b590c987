//! Devices and a server under every mishap at once. Each write counts a column of its own up by one, so
//! a row shows how often it took effect.

mod cloud;
mod device;
mod edge;
mod network;
mod owner;
mod server;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::{Value as Json, json};
use tabletide::model::exchange::Unsent;
use tabletide::model::runtime::Runtime;
use tabletide::model::{Code, Result};
use tabletide::sync::{Remote, State, Wallet};

use self::device::{Device, Range, Window, schema};
use self::network::Wire;
use self::owner::Owner;
use self::server::Server;
use crate::support::{Client, Faults, Tab, World, for_each_seed, pack, unpack};

const RANGES: [Range; 5] = [("a", "c"), ("a", "c"), ("a", "a"), ("b", "b"), ("a", "b")];

/// What the devices' users have been told.
#[derive(Default)]
struct Ledger {
    next: Cell<u32>,
    /// The columns of the writes that resolved.
    resolved: RefCell<BTreeSet<String>>,
    /// The writes that were made before a profile was copied, and so may be on two devices.
    shared_below: Cell<u32>,
}

fn number(column: &str) -> Option<u32> {
    column.strip_prefix('w')?.parse().ok()
}

/// Makes one write that leaves `mark`, or none if it gives `false`.
async fn write(tab: &Tab, client: &Client, p: &str, mark: &str) -> Result<bool> {
    let (key, once) = (json!({ "p": p, "id": tab.below(3) }), json!({ mark: 1 }));
    let scratch = json!({ "p": p, "id": 100 + tab.below(4) });
    match tab.below(9) {
        0 | 1 => drop(
            client
                .call(json!(["update", "t", key, { "increment": once, "set": { "v": tab.below(5) } }]))
                .await?,
        ),
        2 => {
            let etag = client.call(json!(["getWithMeta", "t", key])).await?.0[0]["$etag"].clone();
            let condition =
                if etag.is_null() { json!({ "ifExists": false }) } else { json!({ "ifMatch": etag }) };
            client.call(json!(["update", "t", key, { "increment": once }, condition])).await?;
        }
        3 => {
            let amount = 1 + tab.below(9) as i64;
            let from = json!({ "update": { "p": p, "id": 10 }, "increment": { "money": -amount, mark: 1 } });
            let to =
                json!({ "update": { "p": p, "id": 11 + tab.below(30) }, "increment": { "money": amount } });
            client.call(json!(["batch", "t", [from, to]])).await?;
        }
        4 => {
            let (id, key) = (number(mark), json!({ "p": p, "id": 5 }));
            client.call(json!(["transaction", id, "begin", "t", p])).await?;
            let serial =
                client.call(json!(["transaction", id, "get", "t", key, { "select": ["serial"] }])).await?.0
                    [0]["serial"]
                    .as_i64();
            let changes = json!({ "set": { "serial": serial.unwrap_or(0) + 1 }, "increment": once });
            client.call(json!(["transaction", id, "update", "t", key, changes])).await?;
            client.call(json!(["transaction", id, "commit", "t"])).await?;
        }
        5 => drop(client.call(json!(["insert", "log", { "p": p, "made": true, mark: 1 }])).await?),
        6 => {
            let last = client
                .call(json!(["query", "log", { "where": { "p": p }, "reverse": true, "limit": 1 }]))
                .await?
                .0;
            let Some(row) = last.first() else { return Ok(false) };
            client.call(json!(["update", "log", { "p": p, "id": row["id"] }, { "increment": once }])).await?;
        }
        _ => {
            let row = json!({ "p": p, "id": scratch["id"], tab.pick(&["v", "x", "y"]): "z".repeat(tab.pick(&[1, 2, 3, 40_000])) });
            let range = json!({ "where": { "p": p, "id": { "gte": 102 } } });
            let calls = [
                json!(["put", "t", row]),
                json!(["merge", "t", row]),
                json!(["delete", "t", scratch]),
                json!(["update", "t", scratch, { "remove": ["x"] }]),
                json!(["deleteRange", "t", range]),
            ];
            return client.call(tab.pick(&calls)).await.map(|_| false);
        }
    }
    Ok(true)
}

async fn rows(client: &Client, table: &str) -> Result<Vec<Json>> {
    Ok(client.call(json!(["query", table])).await?.0)
}

/// How often each write shows.
fn marks(rows: &[Json]) -> BTreeMap<String, i64> {
    let mut marks = BTreeMap::new();
    for (name, count) in
        rows.iter().flat_map(|row| row.as_object().unwrap()).filter(|it| number(it.0).is_some())
    {
        *marks.entry(name.clone()).or_default() += count.as_i64().unwrap();
    }
    marks
}

/// What holds on a device at every moment.
async fn check_device(device: &Device, client: &Client) -> Result<()> {
    let (rows, log) = (rows(client, "t").await?, rows(client, "log").await?);
    assert_eq!(
        marks(&[&rows[..], &log].concat()).into_iter().find(|mark| mark.1 != 1),
        None,
        "a write shows twice"
    );
    for p in ["a", "b", "c"] {
        let own = || rows.iter().filter(|row| row["p"] == p);
        assert_eq!(own().filter_map(|row| row["money"].as_i64()).sum::<i64>(), 0, "half a batch shows");
        let may_know = device.seen.borrow().iter().any(|(first, last)| (*first..=*last).contains(&p));
        assert!(may_know || own().all(|row| row.get("secret").is_none()), "a row from outside the range");
    }
    Ok(())
}

fn marks_of(rejection: &Unsent) -> Vec<String> {
    let text = Json::from_iter(rejection.operations.iter().map(|it| unpack(it.value()))).to_string();
    text.split('"').filter(|word| number(word).is_some()).map(String::from).collect()
}

fn work(device: &Rc<Device>, window: &Window, ledger: &Rc<Ledger>) {
    let (device, tab, client, ledger) =
        (device.clone(), window.tab.clone(), window.client.clone(), ledger.clone());
    window.tab.start(async move {
        while ledger.next.get() < 250 {
            tab.sleep(tab.below(tab.pick(&[2, 30, 400])) as f64).await;
            let mark = format!("w{}", ledger.next.replace(ledger.next.get() + 1));
            let p = if tab.chance(0.9) { device.range.get().0 } else { tab.pick(&["a", "b", "c"]) };
            if write(&tab, &client, p, &mark).await == Ok(true) {
                ledger.resolved.borrow_mut().insert(mark);
            }
            if tab.chance(0.3) {
                check_device(&device, &client).await.ok();
            }
            let is_own =
                |it: &Unsent| marks_of(it).iter().all(|mark| number(mark) >= Some(ledger.shared_below.get()));
            if tab.chance(0.1)
                && let Some(rejection) =
                    client.0.rejected().await.ok().and_then(|all| all.into_iter().rfind(is_own))
            {
                client.0.retry(rejection.table, rejection.id).await.ok();
            }
        }
    });
}

async fn with_etags(client: &Client, table: &str, (first, last): Range) -> Vec<Json> {
    let mut found = Vec::new();
    for row in client.rows(json!(["query", table, { "where": { "p": { "gte": first, "lte": last } } }])).await
    {
        found.extend(client.rows(json!(["getWithMeta", table, row])).await);
        found.push(client.answer(json!(["history", table, row, "v"])).await);
    }
    found
}

/// `truth` shows what the server has, at the end.
async fn story(main: Rc<Tab>, wire: Rc<Wire>, truth: impl AsyncFnOnce() -> Client) {
    let (owner, ledger) = (Owner::connect(&main, &wire).await, Rc::new(Ledger::default()));
    owner.call(json!(["declare", schema()])).await.unwrap();
    let filler = |id| {
        ["a", "b", "c"].map(|p| json!({ "p": p, "id": id, "secret": "s".repeat(main.pick(&[1, 30_000])) }))
    };
    owner
        .call(json!(["putMany", "t", (20..main.pick(&[21, 70])).flat_map(filler).collect::<Json>()]))
        .await
        .unwrap();
    wire.trouble.set(main.pick(&[0.0, 0.05, 0.2]));
    wire.largest_body.set(main.pick(&[usize::MAX, usize::MAX, 20_000]));

    let mut devices: Vec<(Rc<Device>, Vec<Window>)> = Vec::new();
    for _ in 0..3 {
        devices.push((Device::new(&wire, &main, Rc::default(), main.pick(&RANGES)), Vec::new()));
    }
    while ledger.next.get() < 250 {
        let (at, pause) = (main.below(devices.len()), main.below(300));
        let (device, windows) = &mut devices[at];
        match main.below(24) {
            _ if windows.is_empty() || windows.len() == 1 && main.chance(0.2) => {
                device.disk.faults.take();
                windows.push(device.open().await);
                work(device, windows.last().unwrap(), &ledger);
            }
            0..=3 => windows.swap_remove(main.below(windows.len())).tab.is_dead.set(true),
            4 => windows[0].tab.freeze(main.below(5000) as u64),
            5..=8 => device.is_offline.set(main.chance(0.4)),
            9 | 10 => device.range.set(main.pick(&RANGES)),
            11 => device.may_read.set(main.chance(0.5)),
            12..=16 => wire.host.clone().upset().await,
            17 if ledger.shared_below.get() == 0 => {
                let clone = Device::new(&wire, &main, device.disk.copy(), device.range.get());
                clone.seen.replace(device.seen.borrow().clone());
                ledger.shared_below.set(ledger.next.get() + 1);
                devices.push((clone, Vec::new()));
            }
            18 => device.disk.faults.set(Faults {
                failure: 0.02,
                lost_answer: 0.02,
                full_disk: 0.02,
                lost_signal: 0.2,
            }),
            _ => {}
        }
        main.sleep(pause as f64).await;
    }

    // All is well again. With no call to `run`, every device must catch up by itself.
    wire.trouble.set(0.0);
    wire.host.calm();
    for (device, windows) in &mut devices {
        device.disk.faults.take();
        device.is_offline.set(false);
        device.may_read.set(true);
        windows.push(device.open().await);
    }
    main.sleep(100_000.0).await;
    for (device, _) in &devices {
        // A token that only pushes is not replaced until it is used.
        let window = device.open().await;
        window.syncer.run().await.or(window.syncer.run().await).unwrap();
    }
    main.sleep(60_000.0).await;
    check_end(&truth().await, &devices, &ledger, wire.host.restores() > 0).await;
}

async fn check_end(
    truth: &Client,
    devices: &[(Rc<Device>, Vec<Window>)],
    ledger: &Ledger,
    was_restored: bool,
) {
    let mut rejected = BTreeSet::new();
    for (device, windows) in devices {
        let Window { client, syncer, .. } = windows.last().unwrap();
        assert_eq!(
            (syncer.status().state, syncer.status().pending),
            (State::Idle, 0),
            "{:?}",
            syncer.status()
        );
        for table in ["t", "log"] {
            let (own, expected) = (
                with_etags(client, table, ("a", "z")).await,
                with_etags(truth, table, device.range.get()).await,
            );
            assert_eq!(own.iter().zip(&expected).find(|pair| pair.0 != pair.1), None);
            assert_eq!(own.len(), expected.len());
        }
        let by_index = client.rows(json!(["query", "t", { "index": "byV" }])).await;
        assert_eq!(
            by_index.len(),
            rows(client, "t").await.unwrap().iter().filter(|row| row.get("v").is_some()).count()
        );
        let all = client.0.rejected().await.unwrap();
        assert_eq!(all.len() as u64, syncer.status().rejected);
        assert!(
            was_restored || all.iter().all(|it| it.error.as_ref().unwrap().code() != Code::LostInRestore)
        );
        rejected.extend(all.iter().flat_map(marks_of));
    }
    let (rows, log) = (rows(truth, "t").await.unwrap(), rows(truth, "log").await.unwrap());
    let effects = marks(&[&rows[..], &log].concat());
    assert_eq!(effects.iter().find(|mark| *mark.1 != 1), None, "a write took effect twice");
    for mark in ledger.resolved.borrow().iter() {
        assert!(effects.contains_key(mark) || rejected.contains(mark), "{mark} is lost");
        // A copy may push again what the server has forgotten, and the original has given up on.
        let may_be_both = was_restored && number(mark) < Some(ledger.shared_below.get());
        assert!(
            may_be_both || !effects.contains_key(mark) || !rejected.contains(mark),
            "{mark} is both accepted and rejected"
        );
    }
    for row in rows.iter().filter(|row| row["id"] == 5) {
        assert_eq!(
            row["serial"],
            marks(std::slice::from_ref(row)).len(),
            "a transaction went by a stale read"
        );
    }
    assert!(
        log.iter().all(|row| row["id"].as_i64() < Some(1 << 52) && (was_restored || row["made"] == true)),
        "{log:?}"
    );
}

#[test]
fn devices_converge_and_each_write_takes_effect_once_or_is_rejected() {
    for_each_seed(24, |seed| {
        World::run(seed, async |main: Rc<Tab>| {
            let server = Server::new(&main).await;
            story(main.clone(), Wire::new(&main, server.clone()), async || server.client()).await
        })
    });
}

#[test]
fn calls_through_connect_take_effect_once_and_in_order() {
    for_each_seed(20, |seed| {
        World::run(seed, async |main: Rc<Tab>| {
            let server = Server::new(&main).await;
            server.client().call(json!(["createTable", "t", { "key": { "p": "string" } }])).await.unwrap();
            let wire = Wire::new(&main, server.clone());
            let device = Device::new(&wire, &main, Rc::default(), ("a", "a"));
            let remote =
                Remote::connect(device.link(&main), Wallet::new("", device.clone()), None).await.unwrap();
            wire.trouble.set(0.15);
            let (mut highest, mut in_doubt) = (0, 0);
            for _ in 0..40 {
                let count = pack(&json!(["update", "t", { "p": "a" }, { "increment": { "n": 1 } }])).0;
                let calls =
                    futures_util::future::join_all((0..=main.below(5)).map(|_| remote.call(count.clone())));
                let restart = async {
                    main.sleep(main.below(20) as f64).await;
                    server.kill();
                    server.start().await;
                };
                for answer in futures_util::future::join(calls, restart).await.0 {
                    match answer {
                        Ok(answer) => {
                            let written = unpack(tabletide::model::value::Packed(&answer.values).value());
                            let value = written["values"]["n"].as_i64().unwrap();
                            assert!(
                                (highest + 1..=highest + 1 + in_doubt).contains(&value),
                                "{value} after {highest}"
                            );
                            (highest, in_doubt) = (value, 0);
                        }
                        // The network may have made a copy that arrived before the token expired.
                        Err(error) => {
                            in_doubt += i64::from(matches!(
                                error.code(),
                                Code::OutcomeUnknown | Code::Unauthenticated
                            ))
                        }
                    }
                }
            }
            assert!(highest >= 40);
        })
    });
}
