//! Several tabs on one store, while commits fail, answers get lost, and tabs freeze and die.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::{Value as Json, json};
use tabletide::model::runtime::Runtime;
use tabletide::model::{Code, Result};

use crate::support::{Client, Disk, Faults, Tab, World, for_each_seed, tiny};

const ACCOUNTS: usize = 4;

/// What the tabs have been told. Each deposit inserts a row and counts it, in one batch.
#[derive(Default)]
pub struct Ledger {
    last_id: Cell<u64>,
    pub acknowledged: RefCell<BTreeSet<u64>>,
    refused: RefCell<BTreeSet<u64>>,
}

impl Ledger {
    pub async fn create_tables(client: &Client) {
        let key = json!({ "p": "string", "k": "integer" });
        client
            .answer(json!(["createTable", "t", { "key": key, "indexes": { "byTag": { "key": ["tag"] } } }]))
            .await;
        client.answer(json!(["createTable", "copy", { "key": key }])).await;
        client.answer(json!(["createTunnel", "t", "all"])).await;
    }

    pub async fn deposit(&self, client: &Client) -> Result<()> {
        let id = self.last_id.replace(self.last_id.get() + 1);
        let insert =
            json!({ "insert": { "p": "log", "k": id, "tag": id % 5, "note": format!("deposit {id:040}") } });
        let count = json!({ "update": { "p": "log", "k": -1 }, "increment": { "count": 1 } });
        match client.call(json!(["batch", "t", [insert, count]])).await {
            Ok(_) => drop(self.acknowledged.borrow_mut().insert(id)),
            Err(error) if error.code() == Code::OutcomeUnknown => {}
            Err(error) => {
                self.refused.borrow_mut().insert(id);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Every acknowledged deposit is there, no refused one is, and none is there by halves.
    pub async fn audit(&self, client: &Client) -> Result<()> {
        let acknowledged = self.acknowledged.borrow().clone();
        let (rows, _) = client.call(json!(["query", "t", { "where": { "p": "log" } }])).await?;
        let ids: BTreeSet<u64> = rows.iter().filter_map(|row| row["k"].as_u64()).collect();
        assert!(ids.is_superset(&acknowledged) && ids.is_disjoint(&self.refused.borrow()));
        assert_eq!(rows.first().map_or(0, |total| total["count"].as_u64().unwrap()), ids.len() as u64);
        Ok(())
    }

    async fn read_hard(&self, tab: &Tab, client: &Client) -> Result<()> {
        for _ in 0..tab.below(300) {
            let acknowledged = self.acknowledged.borrow().len() as u64;
            let total = client.get("t", json!({ "p": "log", "k": -1 })).await?;
            assert!(total["count"].as_u64().unwrap_or(0) >= acknowledged, "a stale read");
            tab.sleep(0.2).await;
        }
        Ok(())
    }

    /// With no faults and no other tab at work.
    pub async fn audit_everything(&self, client: &Client, disk: &Disk) {
        self.audit(client).await.unwrap();
        assert_eq!(balance(&client.rows(json!(["query", "t", { "where": { "p": "bank" } }])).await), 0);
        let by_index = client.rows(json!(["query", "t", { "index": "byTag" }])).await;
        let by_scan = json!({ "where": { "$not": { "tag": { "exists": false } } }, "orderBy": "tag" });
        assert_eq!(by_index, client.rows(json!(["query", "t", by_scan])).await);
        while !client.replay("t", "all", json!({ "limit": 100 })).await.unwrap() {}
        assert_eq!(client.rows(json!(["query", "copy"])).await, client.rows(json!(["query", "t"])).await);

        client.answer(json!(["compact"])).await;
        let runs: BTreeSet<u64> = disk.records.blocks.borrow().keys().map(|key| key >> 24).collect();
        assert!(runs.len() <= 2, "blocks of {runs:?} are left");
    }
}

fn balance(accounts: &[Json]) -> i64 {
    accounts.iter().map(|account| account["money"].as_i64().unwrap()).sum()
}

/// Reads, thinks and writes what it worked out, which only a transaction makes safe.
async fn transfer(tab: &Tab, client: &Client) -> Result<()> {
    let id = tab.below(1 << 30);
    client.call(json!(["transaction", id, "begin", "t", "bank"])).await?;
    let (accounts, _) = client.call(json!(["transaction", id, "query", "t"])).await?;
    assert_eq!(balance(&accounts), 0);
    tab.sleep(tab.below(5) as f64).await;
    let from = tab.below(ACCOUNTS);
    for (account, change) in [(from, -7), ((from + 1) % ACCOUNTS, 7)] {
        let money =
            accounts.iter().find(|row| row["k"] == account).map_or(0, |row| row["money"].as_i64().unwrap());
        client.call(json!(["transaction", id, "put", "t", { "p": "bank", "k": account, "money": money + change }])).await?;
    }
    client.call(json!(["transaction", id, "commit", "t"])).await.map(drop)
}

async fn work(tab: &Tab, client: &Client, ledger: &Ledger, follows_tunnel: bool) {
    loop {
        let outcome = match tab.below(20) {
            0..8 => ledger.deposit(client).await,
            8..11 => transfer(tab, client).await,
            11..14 => ledger.read_hard(tab, client).await,
            14 => ledger.audit(client).await,
            15 | 16 if follows_tunnel => client.replay("t", "all", json!({})).await.map(drop),
            // A lull, in which the readers take leases.
            17 => {
                tab.sleep(tab.below(6000) as f64).await;
                continue;
            }
            _ => Ok(()),
        };
        let expected =
            [Code::StorageUnavailable, Code::QuotaExceeded, Code::OutcomeUnknown, Code::Conflict, Code::Busy];
        assert!(outcome.as_ref().err().is_none_or(|error| expected.contains(&error.code())), "{outcome:?}");
    }
}

fn start_tab(main: &Tab, disk: &Rc<Disk>, ledger: &Rc<Ledger>, position: usize) -> Rc<Tab> {
    let (tab, disk, ledger) = (main.world.tab(), disk.clone(), ledger.clone());
    let own = tab.clone();
    tab.start(async move {
        let Ok(client) = Client::open(&disk, &own, tiny()).await else { return };
        let (tab, second, shared) = (own.clone(), client.clone(), ledger.clone());
        own.start(async move { work(&tab, &second, &shared, false).await });
        work(&own, &client, &ledger, position == 0).await;
    });
    tab
}

#[test]
fn no_write_is_lost_doubled_or_read_stale() {
    for_each_seed(40, |seed| {
        World::run(seed, async |main| {
            let (disk, ledger) = (Rc::<Disk>::default(), Rc::<Ledger>::default());
            let client = Client::open(&disk, &main, tiny()).await.unwrap();
            Ledger::create_tables(&client).await;
            let rate = main.pick(&[0.0, 0.005, 0.05]);
            disk.faults.set(Faults {
                failure: rate,
                lost_answer: rate,
                full_disk: rate,
                lost_signal: main.pick(&[0.0, 1.0]),
            });
            let mut tabs: Vec<_> =
                (0..3).map(|position| start_tab(&main, &disk, &ledger, position)).collect();
            for _ in 0..60 {
                let longest = main.pick(&[10, 100, 2000]);
                main.sleep(main.below(longest) as f64).await;
                let position = main.below(tabs.len());
                if main.chance(0.3) {
                    tabs[position].is_dead.set(true);
                    tabs[position] = start_tab(&main, &disk, &ledger, position);
                } else {
                    tabs[position].freeze(main.pick(&[5, 30, 1500, 15_000]));
                }
            }
            tabs.iter().for_each(|tab| tab.is_dead.set(true));
            disk.faults.set(Faults::default());
            assert!(ledger.acknowledged.borrow().len() > 20);
            ledger.audit_everything(&client, &disk).await;
            ledger.audit(&Client::open(&disk, &main, tiny()).await.unwrap()).await.unwrap();
        });
    });
}

#[test]
fn tabs_that_write_flat_out_all_get_their_turn() {
    for_each_seed(5, |seed| {
        World::run(seed, async |main| {
            let (disk, ledger) = (Rc::<Disk>::default(), Rc::<Ledger>::default());
            Ledger::create_tables(&Client::open(&disk, &main, tiny()).await.unwrap()).await;
            let turns = Rc::<RefCell<BTreeMap<usize, usize>>>::default();
            for position in 0..4 {
                let (tab, disk, ledger, turns) =
                    (main.world.tab(), disk.clone(), ledger.clone(), turns.clone());
                // The last tab would lose every race.
                tab.lag_millis.set(if position == 3 { 1.0 } else { 0.0 });
                tab.clone().start(async move {
                    let client = Client::open(&disk, &tab, tiny()).await.unwrap();
                    loop {
                        ledger.deposit(&client).await.unwrap();
                        *turns.borrow_mut().entry(position).or_default() += 1;
                    }
                });
            }
            main.sleep(1500.0).await;
            assert!(turns.borrow().values().filter(|&&count| count >= 10).count() == 4, "{turns:?}");
        });
    });
}

#[test]
fn a_slow_write_gets_past_a_steady_writer() {
    World::run(0, async |main| {
        let (disk, ledger) = (Rc::<Disk>::default(), Rc::<Ledger>::default());
        let client = Client::open(&disk, &main, tiny()).await.unwrap();
        Ledger::create_tables(&client).await;
        let slow_tab = main.world.tab();
        let slow = Client::open(&disk, &slow_tab, tiny()).await.unwrap();
        let (tab, shared) = (main.clone(), ledger.clone());
        main.start(async move {
            loop {
                shared.deposit(&client).await.unwrap();
                tab.sleep(100.0).await;
            }
        });
        // Each of its attempts takes several round trips of 300 ms.
        slow_tab.lag_millis.set(150.0);
        slow.answer(json!(["put", "copy", { "p": "", "k": 0 }])).await;
        let overtaken_by = ledger.acknowledged.borrow().len();
        assert!(overtaken_by < 100, "{overtaken_by}");
    });
}
