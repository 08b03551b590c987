//! Coverage-guided fuzzing of every parser and stored-format reader: `npm run test:fuzz`.
//!
//! Whatever the input, there must be no panic, hang or runaway allocation. An error is fine.
//! `FUZZ_TARGET` names the target, and `FUZZ_FOLDER` has its `corpus` and what it has `found`.

#![no_main]

mod allocator;
mod mutate;
mod node;
mod notation;
mod script;
mod server;
mod targets;
#[expect(dead_code, reason = "the simulations use the rest")]
#[path = "../../engine/support/world.rs"]
mod world;

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, panic};

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use targets::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    targets::ALL.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| env::var("FUZZ_FOLDER").expect("FUZZ_FOLDER").into());
static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| (TARGET.seeds)());

thread_local!(static INPUT: RefCell<Vec<u8>> = RefCell::default());

fn start() {
    ["corpus", "found"].iter().for_each(|name| fs::create_dir_all(FOLDER.join(name)).unwrap());
    for (number, seed) in SEEDS.iter().enumerate() {
        fs::write(FOLDER.join(format!("corpus/seed-{number}")), seed).unwrap();
    }
    // libFuzzer would stop at the first panic, and a shallow one would hide all others.
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().unwrap();
        let name = place.file().rsplit("src/").next().unwrap().replace('/', "-");
        let path = FOLDER.join(format!("found/{name}-{}", place.line()));
        if !path.exists() || *node::IS_VERBOSE {
            eprintln!("{panic}\n{}", std::backtrace::Backtrace::capture());
            INPUT.with_borrow(|input| fs::write(path, input)).unwrap();
        }
    }));
}

fuzz_target!(init: start(), |input: &[u8]| {
    if let [choice, data @ ..] = input {
        INPUT.set(input.to_vec());
        panic::catch_unwind(|| (TARGET.run)(*choice, data)).ok();
    }
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    let random = &mut fastrand::Rng::with_seed(seed.into());
    match mutate::input(&buffer[..size], TARGET.is_text, &SEEDS, random).filter(|it| it.len() <= most) {
        Some(mutated) => {
            buffer[..mutated.len()].copy_from_slice(&mutated);
            mutated.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(buffer, size, most),
    }
});
