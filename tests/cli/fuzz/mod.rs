//! Damaged copies of valid documents, given to the commands that read them, in this process.
//!
//! The seed is fixed. `MCI_FUZZ_SEED` chooses another, and `MCI_FUZZ_CASES` is how many cases each test runs.

mod config;
mod damage;
mod manifests;
mod snapshots;
mod stored;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use crate::json::items;
use crate::world::{PATIENCE, World};

/// What became of a case that broke no property, for the totals.
type Fate = &'static str;

/// `prepare` builds the world once, and returns the check of one case. Each of `fates` must occur, or the
/// documents no longer reach as far as they should.
fn fuzz<S, Check>(usual_cases: u32, fates: &[Fate], cases: fn() -> S, prepare: fn() -> Check)
where
    S: Strategy + 'static,
    Check: FnMut(S::Value) -> Fate + 'static,
{
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u32>().expect(name));
    let config = Config {
        cases: number("MCI_FUZZ_CASES").unwrap_or(usual_cases),
        rng_seed: RngSeed::Fixed(number("MCI_FUZZ_SEED").unwrap_or(0).into()),
        max_shrink_iters: 40,
        failure_persistence: None,
        ..Config::default()
    };
    // On a thread of its own, so that even a loop that never yields is reported with its case.
    let (announce, begun) = mpsc::channel();
    let worker = std::thread::spawn(move || {
        let (check, totals) = (RefCell::new(prepare()), RefCell::new(BTreeMap::<Fate, u32>::new()));
        let verdict = TestRunner::new(config).run(&cases(), |case| {
            announce.send(format!("{case:?}")).unwrap();
            let fate = check.borrow_mut()(case);
            *totals.borrow_mut().entry(fate).or_default() += 1;
            Ok(())
        });
        verdict.map(|()| totals.into_inner()).map_err(|failure| failure.to_string())
    });
    let mut case = String::new();
    loop {
        match begun.recv_timeout(PATIENCE) {
            Ok(next) => case = next,
            Err(RecvTimeoutError::Timeout) => panic!("this case does not end: {case}"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    let totals = worker.join().unwrap().unwrap_or_else(|failure| panic!("{failure}"));
    println!("{totals:?}");
    assert!(fates.iter().all(|fate| totals.contains_key(fate)), "not each of {fates:?} is in {totals:?}");
}

struct Reply {
    status: u8,
    document: Value,
    /// Standard output and standard error.
    text: String,
}

impl Reply {
    fn errors(&self) -> Vec<&Value> {
        let of_balancers = items(&self.document["load_balancers"]).iter().map(|one| &one["errors"]);
        of_balancers.chain([&self.document["errors"]]).flat_map(items).collect()
    }
}

/// Runs a command, and checks what holds for any input: it gives a result, or says why not.
fn run(world: &World, line: &str) -> Reply {
    let is_file = |word: &str| word == "kubeconfig" || word.ends_with(".yaml");
    let with_path =
        |word: &str| if is_file(word) { world.path(word).display().to_string() } else { word.into() };
    let words = Vec::from_iter(line.split(' ').map(with_path));
    let args =
        Vec::from_iter(words.iter().map(String::as_str).chain(["-o", "json", "--health-timeout", "2s"]));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let captured = runtime.block_on(mci::run_captured(&args, world.environment()));
    let text = format!("$ mci {line}\n{}{}", captured.stdout, captured.stderr);
    let document = serde_json::from_str(&captured.stdout).expect(&text);
    let reply = Reply { status: captured.status, document, text };

    let Reply { status, document, text } = &reply;
    assert!(matches!(status, 0..=2), "{text}");
    let has_reason = !reply.errors().is_empty() || text.contains(r#""broken""#);
    assert_eq!((document["ok"] == true, has_reason), (*status == 0, *status != 0), "{text}");
    for error in reply.errors() {
        assert!(
            error["code"].is_string() && error["message"].as_str().is_some_and(|text| !text.is_empty()),
            "{text}"
        );
    }
    // A panic in another task, or in the sandbox, shows only in this way.
    assert!(!text.contains("panicked") && !text.contains("no answer from"), "{text}");
    assert!(!captured.stderr.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{text:?}");
    assert!(world.sandbox.strays().is_empty(), "{text}");
    reply
}
