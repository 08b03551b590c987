//! The tree against a `BTreeMap`, and what its work costs.

use std::collections::BTreeMap;
use std::rc::Rc;

use tabletide::kv::lsm::{Config, Lsm};
use tabletide::kv::{CONTINUE, Commit, Direction, Draft, KeyRange, STOP, Snapshot, Store};
use tabletide::model::runtime::Runtime;

use crate::support::{Disk, Tab, World, for_each_seed, tiny};

type Map = BTreeMap<Vec<u8>, Vec<u8>>;

fn random_key(tab: &Tab) -> Vec<u8> {
    vec![tab.pick(&[1, 2, 0x80]), tab.below(12) as u8, tab.below(12) as u8][..1 + tab.below(8).min(2)]
        .to_vec()
}

fn write_some<S: Snapshot>(tab: &Tab, draft: &mut Draft<S>, map: &mut Map) {
    for _ in 0..tab.below(12) {
        let key = random_key(tab);
        if tab.chance(0.3) {
            draft.delete(&key);
            map.remove(&key);
        } else {
            let length = if tab.chance(0.001) { 130_000 } else { tab.below(40) };
            let value: Vec<u8> = (0..length).map(|_| tab.below(256) as u8).collect();
            draft.put(&key, &value);
            map.insert(key, value);
        }
    }
}

async fn assert_reads_as<S: Snapshot>(tab: &Tab, draft: &Draft<S>, map: &Map) {
    let keys: Vec<Vec<u8>> = (0..tab.below(30)).map(|_| random_key(tab)).collect();
    let found = draft.get_all(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>()).await.unwrap();
    assert!(keys.iter().enumerate().all(|(at, key)| found.get(at) == map.get(key).map(Vec::as_slice)));

    let range = if tab.chance(0.2) {
        KeyRange::all()
    } else {
        KeyRange { start: random_key(tab), end: random_key(tab) }
    };
    let (direction, limit) =
        (tab.pick(&[Direction::Forward, Direction::Backward]), tab.pick(&[1, 5, usize::MAX]));
    let mut expected: Vec<_> = map.clone().into_iter().filter(|(key, _)| range.contains(key)).collect();
    if direction == Direction::Backward {
        expected.reverse();
    }
    expected.truncate(limit);
    let mut seen = Vec::new();
    let mut collect = |key: &[u8], value: &[u8]| {
        seen.push((key.to_vec(), value.to_vec()));
        if seen.len() == limit { STOP } else { CONTINUE }
    };
    let flow = draft.scan(&range, direction, &mut collect).await.unwrap();
    assert_eq!((flow.is_break(), seen), (expected.len() == limit, expected));
}

async fn commit(store: &Lsm, draft: Draft<<Lsm as Store>::Snapshot>) -> Commit {
    let (base, batch) = draft.finish();
    store.commit(&base, batch).await.unwrap()
}

#[test]
fn drafts_snapshots_and_commits_behave_as_a_map() {
    for_each_seed(20, |seed| {
        World::run(seed, async |tab| {
            let disk = Rc::<Disk>::default();
            let (mut store, mut map) = (disk.open(&tab, tiny()).await.unwrap(), Map::new());
            let mut old = (store.last_seen(), map.clone());
            for _ in 0..300 {
                let mut draft = Draft::new(store.latest().await.unwrap());
                write_some(&tab, &mut draft, &mut map);
                let (savepoint, mut undone) = (draft.savepoint(), map.clone());
                write_some(&tab, &mut draft, &mut undone);
                assert_reads_as(&tab, &draft, &undone).await;
                draft.roll_back(savepoint);
                assert_reads_as(&tab, &draft, &map).await;
                assert_ne!(commit(&store, draft).await, Commit::Raced);

                // A tab's own snapshot stays readable, whatever is compacted.
                assert_reads_as(&tab, &Draft::new(old.0.clone()), &old.1).await;
                match tab.below(60) {
                    0 => store.compact().await.unwrap(),
                    1 => {
                        store.close().await;
                        store = disk.open(&tab, tiny()).await.unwrap();
                        old = (store.last_seen(), map.clone());
                    }
                    _ => {}
                }
            }
        });
    });
}

#[test]
fn a_tab_that_slept_through_many_trims_loses_its_race() {
    World::run(0, async |tab| {
        let disk = Rc::<Disk>::default();
        let (sleeper, writer) =
            (disk.open(&tab, tiny()).await.unwrap(), disk.open(&tab, tiny()).await.unwrap());
        let put = |store: &Lsm, value: u8| {
            let mut draft = Draft::new(store.last_seen());
            draft.put(b"key", &[value]);
            draft
        };
        for value in 0..100 {
            commit(&writer, put(&writer, value)).await;
        }
        let first_key = || *disk.records.journal.borrow().first_key_value().unwrap().0;
        let before = first_key();
        assert_eq!(commit(&sleeper, put(&sleeper, 255)).await, Commit::Raced);
        assert!(first_key() < before, "its entry went into the gap");
        for store in [sleeper, writer, disk.open(&tab, tiny()).await.unwrap()] {
            assert_eq!(Draft::new(store.latest().await.unwrap()).get(b"key").await.unwrap(), Some(vec![99]));
        }
    });
}

#[test]
fn a_busy_reader_stops_asking_for_the_head() {
    World::run(0, async |tab| {
        let disk = Rc::<Disk>::default();
        let store = disk.open(&tab, tiny()).await.unwrap();
        for _ in 0..2000 {
            store.latest().await.unwrap();
            tab.sleep(0.01).await;
        }
        assert!(disk.journal_reads.get() < 30);
    });
}

#[test]
fn a_flush_does_not_hide_a_fresh_revocation_from_a_new_tab() {
    for_each_seed(50, |seed| {
        World::run(seed, async |tab| {
            let disk = Rc::<Disk>::default();
            let reader = disk.open(&tab, tiny()).await.unwrap();
            for _ in 0..20 {
                reader.latest().await.unwrap();
            }
            let flusher = disk.open(&tab, tiny()).await.unwrap();
            let (writer, mut draft) = (flusher.clone(), Draft::new(flusher.last_seen()));
            draft.put(b"first", &[]);
            reader.refresh().await.unwrap();
            tab.start(async move { assert_ne!(commit(&writer, draft).await, Commit::Raced) });
            tab.sleep(2.0).await;
            tab.start(async move { flusher.compact().await.unwrap() });
            tab.sleep(6.0).await;

            let newcomer = disk.open(&tab, tiny()).await.unwrap();
            let mut draft = Draft::new(newcomer.last_seen());
            draft.put(b"second", &[]);
            assert_ne!(commit(&newcomer, draft).await, Commit::Raced);
            assert!(Draft::new(reader.latest().await.unwrap()).get(b"second").await.unwrap().is_some());
        });
    });
}

#[test]
fn scattered_keys_stay_cached_although_their_blocks_would_not_fit() {
    World::run(0, async |tab| {
        let store = Rc::<Disk>::default().open(&tab, Config::with_cache(256 << 10)).await.unwrap();
        let mut draft = Draft::new(store.last_seen());
        (0..20_000u32).for_each(|number| draft.put(&number.to_be_bytes(), &[number as u8; 100]));
        commit(&store, draft).await;
        store.compact().await.unwrap();
        let misses_of_a_round = async || {
            let before = store.stats().cache.misses;
            for number in (0..20_000u32).step_by(100) {
                assert_eq!(
                    Draft::new(store.last_seen()).get(&number.to_be_bytes()).await.unwrap(),
                    Some(vec![number as u8; 100])
                );
            }
            store.stats().cache.misses - before
        };
        assert!(misses_of_a_round().await > 150);
        misses_of_a_round().await;
        assert!(misses_of_a_round().await < 20);
    });
}

#[test]
fn churn_leaves_bounded_space_memory_and_rewriting() {
    World::run(0, async |tab| {
        let (disk, config) = (Rc::<Disk>::default(), Config::with_cache(256 << 10));
        let store = disk.open(&tab, config.clone()).await.unwrap();
        let (keys, value_bytes, rounds) = (10_000, 100, 8);
        for round in 0..rounds * keys / 50 {
            let mut draft = Draft::new(store.last_seen());
            for number in (0..50).map(|at| (round * 50 + at) * 7919 % keys) {
                draft.put(
                    &(number as u32).to_be_bytes(),
                    &(0..value_bytes).map(|_| tab.below(256) as u8).collect::<Vec<_>>(),
                );
                draft.discard(if round >= keys / 50 { value_bytes } else { 0 });
            }
            commit(&store, draft).await;
            assert!(store.stats().cache.bytes as usize <= config.cache_bytes + 10_000);
        }
        tab.sleep(20_000.0).await;
        assert!(disk.block_bytes() < 3 * keys * value_bytes, "{} bytes are stored", disk.block_bytes());
        assert!(
            disk.written_bytes.get() < 8 * rounds * keys * value_bytes,
            "{} were written",
            disk.written_bytes.get()
        );
        assert!(disk.records.journal.borrow().len() < 10);
    });
}

/// In one commit, for the keys below `end`.
async fn overwrite(store: &Lsm, end: u32, value: Option<&[u8]>, garbage: usize) {
    let mut draft = Draft::new(store.last_seen());
    for key in (0..end).map(u32::to_be_bytes) {
        match value {
            Some(value) => draft.put(&key, value),
            None => draft.delete(&key),
        }
    }
    draft.discard(garbage);
    commit(store, draft).await;
}

async fn read_first(tab: &Tab, store: &Lsm, times: usize) {
    for _ in 0..times {
        let flow = store.last_seen().scan(&KeyRange::all(), Direction::Forward, &mut |_, _| STOP).await;
        assert!(flow.unwrap().is_break());
        tab.sleep(20.0).await;
    }
}

#[test]
fn tombstones_that_scans_keep_passing_are_merged_away() {
    World::run(0, async |tab| {
        let store = Rc::<Disk>::default().open(&tab, Config::with_cache(1 << 20)).await.unwrap();
        for (end, value) in [(50_000, Some(&b"value"[..])), (10_000, None)] {
            overwrite(&store, end, value, 0).await;
            tab.sleep(2000.0).await;
        }
        read_first(&tab, &store, 5).await;
        assert_eq!(store.stats().compaction.runs, 2);
        read_first(&tab, &store, 60).await;
        assert_eq!(store.stats().compaction.runs, 1);
    });
}

#[test]
fn a_tab_that_only_reads_clears_the_garbage_that_the_last_left() {
    World::run(0, async |tab| {
        let (disk, config, writer) = (Rc::<Disk>::default(), Config::with_cache(1 << 20), tab.world.tab());
        let store = disk.open(&writer, config.clone()).await.unwrap();
        overwrite(&store, 20_000, Some(b"old"), 0).await;
        tab.sleep(2000.0).await;
        writer.is_dead.set(true);
        overwrite(&store, 20_000, Some(b"new"), 1 << 20).await;
        let reader = disk.open(&tab, config).await.unwrap();
        read_first(&tab, &reader, 100).await;
        let stats = reader.stats();
        assert_eq!((stats.log_bytes, stats.compaction.runs, stats.garbage_bytes), (0, 1, 0));
    });
}
