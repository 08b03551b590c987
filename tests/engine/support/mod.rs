mod client;
mod disk;
mod world;

pub use client::{Client, pack, unpack};
pub use disk::{Disk, Faults};
use tabletide::kv::lsm::Config;
pub use world::{Tab, World};

/// Runs `test` once for each seed, and names the one that fails.
pub fn for_each_seed(count: u64, test: impl Fn(u64) + std::panic::RefUnwindSafe) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    for seed in number("SEED").map_or(0..number("SEEDS").unwrap_or(count), |seed| seed..seed + 1) {
        assert!(std::panic::catch_unwind(|| test(seed)).is_ok(), "failed with SEED={seed}");
    }
}

/// Sizes at which a few hundred rows go through every stage of the tree, and overflow the cache.
pub fn tiny() -> Config {
    Config {
        cache_bytes: 12 << 10,
        flush_bytes: 2 << 10,
        flush_entries: 12,
        block_bytes: 256,
        segment_bytes: 1024,
    }
}
