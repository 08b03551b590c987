//! The record store on a real browser's IndexedDB.

#![cfg(target_arch = "wasm32")]
#![allow(clippy::unwrap_used)]

use std::rc::Rc;

use tabletide::host::web::{IndexedDbRecords, WebRuntime, run_tasks, start};
use tabletide::kv::lsm::{Config, Lsm, Records};
use tabletide::kv::{CONTINUE, Commit, Draft, KeyRange, Store};
use tabletide::model::runtime::Runtime;
use wasm_bindgen::prelude::*;
use wasm_bindgen_test::{wasm_bindgen_test, wasm_bindgen_test_configure};

wasm_bindgen_test_configure!(run_in_browser);

#[wasm_bindgen(inline_js = "
    const sleep = (millis) => ({ promise: new Promise((resolve) => setTimeout(resolve, millis)), cancel() {} });
    export const platform = (run) =>
        ({ schedule: () => queueMicrotask(run), sleep, yieldNow: () => sleep(0).promise, adopt() {}, release() {} });
")]
extern "C" {
    fn platform(run: JsValue) -> JsValue;
}

fn runtime() -> Rc<dyn Runtime> {
    start(platform(Closure::<dyn Fn()>::new(run_tasks).into_js_value()).unchecked_into());
    Rc::new(WebRuntime::new(None))
}

async fn records(name: &str) -> Rc<IndexedDbRecords> {
    Rc::new(IndexedDbRecords::open(name, true, None, runtime()).await.unwrap())
}

#[wasm_bindgen_test]
async fn an_append_that_meets_a_record_stores_none_of_its_own() {
    let (first, second) = (records("race").await, records("race").await);
    assert!(first.append(11, &[vec![1]]).await.unwrap().is_empty());
    assert_eq!(second.append(10, &[vec![2], vec![3], vec![4]]).await.unwrap(), [[1]]);
    assert_eq!(second.read_journal(0).await.unwrap(), [[1]]);
}

#[wasm_bindgen_test]
async fn deleting_takes_exactly_its_ranges() {
    let store = records("delete").await;
    let four = [vec![0], vec![1], vec![2], vec![3]];
    store.append(0, &four).await.unwrap();
    store.write_blocks(1 << 40, &four).await.unwrap();
    store.delete(0..3, &[0..1 << 40, (1 << 40) + 1..(1 << 40) + 3]).await.unwrap();
    assert_eq!(store.read_journal(0).await.unwrap(), [[3]]);
    assert_eq!(store.read_blocks(&[0, 1, 2, 3].map(|at| (1 << 40) + at)).await.unwrap(), [[0], [3]]);
}

#[wasm_bindgen_test]
async fn two_trees_share_one_database_through_flushes_and_merges() {
    let open =
        async || Lsm::open(records("trees").await, runtime(), Config::with_cache(256 << 10)).await.unwrap();
    let trees = [open().await, open().await];
    let value = |number: u32| number.to_le_bytes().repeat(if number == 7 { 100_000 } else { 2000 });
    for number in 0..100u32 {
        let tree = &trees[number as usize % 2];
        for expects_race in [number > 0, false] {
            let mut draft = Draft::new(tree.last_seen());
            draft.put(&number.to_be_bytes(), &value(number));
            let (base, batch) = draft.finish();
            let is_raced = tree.commit(&base, batch).await.unwrap() == Commit::Raced;
            assert!(!is_raced || expects_race);
            if !is_raced {
                break;
            }
        }
    }
    trees[0].compact().await.unwrap();
    let (reopened, mut expected) = (open().await, 0..100u32);
    let mut check = |key: &[u8], stored: &[u8]| {
        let number = expected.next().unwrap();
        assert!(key == number.to_be_bytes() && stored == value(number));
        CONTINUE
    };
    Draft::new(reopened.last_seen()).each(&KeyRange::all(), &mut check).await.unwrap();
    assert!(expected.is_empty() && reopened.stats().stored_bytes > 0);
}
