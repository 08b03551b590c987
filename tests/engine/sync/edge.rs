//! The edge, while its shards split, merge and die.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::{join, join_all};
use http::Response;
use http::request::Parts;
use serde_json::{Value as Json, json};
use tabletide::model::runtime::{Runtime, Task, unless};
use tabletide::model::{Code, Result};

use super::cloud::Cloud;
use super::device::Device;
use super::network::{Host, Wire};
use super::owner::Owner;
use super::server::Server;
use super::story;
use crate::support::{Client, Tab, World, for_each_seed};

const PARTITIONS: usize = 8;

async fn new_device(main: &Rc<Tab>, wire: &Rc<Wire>) -> Client {
    let window = Device::new(wire, main, Rc::default(), ("a", "z")).open().await;
    window.syncer.run().await.unwrap();
    window.client
}

#[test]
fn devices_converge_and_each_write_takes_effect_once_or_is_rejected() {
    for_each_seed(10, |seed| {
        World::run(seed, async |main: Rc<Tab>| {
            let wire = Wire::new(&main, Cloud::new(&main));
            story(main.clone(), wire.clone(), async || new_device(&main, &wire).await).await;
        })
    });
}

/// A native server, until its backup is put on the edge.
struct Migration {
    main: Rc<Tab>,
    present: RefCell<Option<Rc<dyn Host>>>,
    upsets: Cell<u32>,
}

impl Host for Migration {
    fn serve(self: Rc<Self>, head: Parts, body: Bytes) -> Task<'static, Option<Response<Bytes>>> {
        let (present, upsets) = (self.present.borrow().clone(), self.upsets.get());
        // Answers get lost, so that the backup has verdicts which their devices have not heard.
        Box::pin(async move {
            let response = present?.serve(head, body).await;
            response.filter(|_| upsets != 1)
        })
    }

    fn upset(self: Rc<Self>) -> Task<'static, ()> {
        let present = self.present.borrow().clone().unwrap();
        match self.upsets.replace(self.upsets.get() + 1) {
            0 => Box::pin(async move {
                self.main.sleep(2000.0).await;
                self.present.take();
                self.main.sleep(100.0).await;
                let backup =
                    Owner::connect(&self.main, &Wire::new(&self.main, present)).await.back_up().await;
                let cloud = Cloud::new(&self.main);
                Owner::connect(&self.main, &Wire::new(&self.main, cloud.clone()))
                    .await
                    .restore(&backup)
                    .await;
                self.present.replace(Some(cloud));
                self.upsets.set(2);
            }),
            _ => present.upset(),
        }
    }

    fn calm(&self) {
        self.present.borrow().iter().for_each(|present| present.calm());
    }
}

#[test]
fn devices_follow_a_native_server_that_moves_to_the_edge() {
    for_each_seed(6, |seed| {
        World::run(seed, async |main: Rc<Tab>| {
            let present = RefCell::new(Some(Server::new(&main).await as Rc<dyn Host>));
            let wire =
                Wire::new(&main, Rc::new(Migration { main: main.clone(), present, upsets: Cell::new(0) }));
            story(main.clone(), wire.clone(), async || new_device(&main, &wire).await).await;
        })
    });
}

/// Runs `work` with the network and the objects in trouble.
async fn amid_mishaps<T>(main: &Rc<Tab>, wire: &Wire, work: impl Future<Output = T>) -> T {
    wire.trouble.set(main.pick(&[0.0, 0.05, 0.1]));
    let upset = async {
        loop {
            main.sleep(main.below(300) as f64).await;
            wire.host.clone().upset().await;
        }
    };
    let outcome = unless(upset, work).await.unwrap();
    wire.trouble.set(0.0);
    wire.host.calm();
    outcome
}

fn rows_of(id: usize, n: usize) -> Json {
    (0..PARTITIONS).map(|p| json!({ "p": format!("p{p}"), "id": id, "n": n })).collect()
}

/// The rows with this `id` come, change and go, each time in all partitions with one call.
async fn round(tab: &Tab, owner: &Owner, id: usize) -> Result<()> {
    let values: Vec<_> = (0..PARTITIONS).map(|p| format!("('p{p}', {id}, 0)")).collect();
    let count = async |call| owner.call(call).await.map(|answer| assert_eq!(answer.1, PARTITIONS));
    let read =
        async || owner.call(json!(["query", "t", { "where": { "id": id } }])).await.map(|answer| answer.0);
    match tab.chance(0.5) {
        true => {
            count(json!(["sql", format!("INSERT INTO t (p, id, n) VALUES {}", values.join(","))])).await?
        }
        false => drop(owner.call(json!(["putMany", "t", rows_of(id, 0)])).await?),
    }
    count(json!(["sql", format!("UPDATE t SET n = n + 1 WHERE id = {id}")])).await?;
    count(json!(["sql", format!("UPDATE t SET n = n + 1 WHERE id = {id} AND n = 1")])).await?;
    assert_eq!(read().await?, rows_of(id, 2));
    count(tab.pick(&[
        json!(["sql", format!("DELETE FROM t WHERE id = {id}")]),
        json!(["deleteRange", "t", { "where": { "id": id } }]),
    ]))
    .await?;
    read().await.map(|rows| assert_eq!(rows, json!([])))
}

#[test]
fn changes_to_all_shards_take_effect_once_and_are_counted() {
    for_each_seed(10, |seed| {
        World::run(seed, async |main: Rc<Tab>| {
            let cloud = Cloud::new(&main);
            let wire = Wire::new(&main, cloud.clone());
            let owners = join_all([(); 3].map(|()| Owner::connect(&main, &wire))).await;
            let table =
                json!({ "key": { "p": "string", "id": "integer" }, "indexes": { "byN": { "key": ["n"] } } });
            owners[0].call(json!(["createTable", "t", table])).await.unwrap();
            let (last_id, finished) = (Cell::new(0), Cell::new(0));
            let work = async |owner| {
                while finished.get() < 30 {
                    match round(&main, owner, last_id.replace(last_id.get() + 1)).await {
                        Ok(()) => finished.update(|count| count + 1),
                        Err(error) => assert!(!tabletide::table::is_verdict(&error), "{error}"),
                    }
                }
            };
            amid_mishaps(&main, &wire, join_all(owners.iter().map(work))).await;

            main.sleep(60_000.0).await;
            let shards = cloud.clone().shards("").await.unwrap();
            assert_eq!(shards.iter().map(|shard| shard["slots"].as_u64().unwrap()).sum::<u64>(), 4096);
            // The directory has receipts, if there has been a deleteRange.
            assert!((shards.len()..=shards.len() + 1).contains(&cloud.objects_in_use()));
        })
    });
}

#[test]
fn an_import_is_whole_and_drops_no_row_that_was_written_meanwhile() {
    for_each_seed(30, |seed| {
        World::run(seed, async |main: Rc<Tab>| {
            let wire = Wire::new(&main, Cloud::new(&main));
            let (importer, writer) = (Owner::connect(&main, &wire).await, Owner::connect(&main, &wire).await);
            let table =
                json!({ "key": { "p": "string", "id": "integer" }, "indexes": { "byN": { "key": ["n"] } } });
            importer.call(json!(["createTable", "t", table])).await.unwrap();
            importer.call(json!(["putMany", "t", rows_of(1, 1)])).await.unwrap();
            let file = importer.export("t", async || {}).await.unwrap();
            importer.call(json!(["deleteRange", "t", { "where": { "id": 1 } }])).await.unwrap();

            let write = async {
                main.sleep(main.below(main.pick(&[150, 3000])) as f64).await;
                writer.call(json!(["put", "t", { "p": "late", "id": 2, "n": 2 }])).await
            };
            let (imported, written) = amid_mishaps(&main, &wire, join(importer.import(&file), write)).await;
            main.sleep(60_000.0).await;
            let with = async |n: usize| {
                importer.call(json!(["query", "t", { "where": { "n": n }, "index": "byN" }])).await.unwrap().0
            };
            assert!(written.is_err() || with(2).await != json!([]), "the write is lost");
            match imported {
                Ok(rows) => assert_eq!((rows, with(1).await), (PARTITIONS as u64, rows_of(1, 1))),
                Err(error) if error.code() == Code::AlreadyExists => assert_eq!(with(1).await, json!([])),
                Err(_) => assert!([json!([]), rows_of(1, 1)].contains(&with(1).await)),
            }
        })
    });
}

#[test]
fn a_restore_that_is_given_up_leaves_nothing() {
    World::run(0, async |main: Rc<Tab>| {
        let (source, cloud) =
            (Owner::connect(&main, &Wire::new(&main, Cloud::new(&main))).await, Cloud::new(&main));
        source
            .call(json!(["createTable", "t", { "key": { "p": "string", "id": "integer" } }]))
            .await
            .unwrap();
        source.call(json!(["putMany", "t", rows_of(1, 1)])).await.unwrap();
        let (backup, target) =
            (source.back_up().await, Owner::connect(&main, &Wire::new(&main, cloud.clone())).await);
        let before = cloud.objects_in_use();
        for _ in 0..2 {
            target.restore(&backup[..1]).await;
            assert!(cloud.objects_in_use() > before);
        }
        main.sleep(3_700_000.0).await;
        assert_eq!(cloud.objects_in_use(), before);
        // The last piece comes again if its answer is lost.
        target.restore(&backup).await;
        target.restore(&backup[backup.len() - 1..]).await;
    });
}

#[test]
fn an_export_outlasts_a_change_of_schema_other_reads_and_a_pause() {
    World::run(1, async |main: Rc<Tab>| {
        let cloud = Cloud::new(&main);
        let owner = Owner::connect(&main, &Wire::new(&main, cloud.clone())).await;
        cloud.shards("split=0").await.unwrap();
        owner.call(json!(["createTable", "t", { "key": { "p": "string", "id": "integer" } }])).await.unwrap();
        owner.call(json!(["putMany", "t", rows_of(1, 1)])).await.unwrap();
        let meanwhile = async || {
            owner.call(json!(["alterTable", "t", { "maxVersions": 2 }])).await.unwrap();
            for n in 0..270 {
                owner.call(json!(["putMany", "t", rows_of(1, n)])).await.unwrap();
                owner.call(json!(["count", "t"])).await.unwrap();
            }
            main.sleep(60_000.0).await;
        };
        let file = owner.export("t", meanwhile).await.unwrap();
        owner.call(json!(["dropTable", "t"])).await.unwrap();
        owner.import(&file).await.unwrap();
        assert_eq!(owner.call(json!(["query", "t"])).await.unwrap().0, rows_of(1, 1));
    });
}

/// Holds requests back for a quarter of an hour, while it is armed.
struct Delay {
    cloud: Rc<Cloud>,
    main: Rc<Tab>,
    is_armed: Cell<bool>,
}

impl Host for Delay {
    fn serve(self: Rc<Self>, head: Parts, body: Bytes) -> Task<'static, Option<Response<Bytes>>> {
        let is_held = self.is_armed.get();
        Box::pin(async move {
            self.main.sleep(if is_held { 900_000.0 } else { 0.0 }).await;
            self.cloud.clone().serve(head, body).await
        })
    }

    fn upset(self: Rc<Self>) -> Task<'static, ()> {
        self.cloud.clone().upset()
    }
}

#[test]
fn a_definition_that_later_ones_have_overtaken_is_not_run() {
    World::run(0, async |main: Rc<Tab>| {
        let delay =
            Rc::new(Delay { cloud: Cloud::new(&main), main: main.clone(), is_armed: Cell::new(false) });
        let owner = Owner::connect(&main, &Wire::new(&main, delay.clone())).await;
        let create =
            async |name| owner.call(json!(["createTable", name, { "key": { "p": "string" } }])).await;
        delay.is_armed.set(true);
        assert_eq!(create("late").await.unwrap_err().code(), Code::OutcomeUnknown);
        delay.is_armed.set(false);
        create("next").await.unwrap();
        delay.cloud.clone().shards("split=0").await.unwrap();
        main.sleep(1_000_000.0).await;
        assert_eq!(owner.call(json!(["listTables"])).await.unwrap().1, json!(["next"]));
    });
}
