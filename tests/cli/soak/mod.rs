//! Random commands in random worlds under random faults, each checked against the design's promises.
//!
//! `MCI_SOAK_SEED` is the first seed, and alone replays that one sequence aloud. `MCI_SOAK_SEQUENCES` is how
//! many to run. A seed fixes the world, the commands and the faults, but not the order of concurrent requests.

mod act;
mod author;
mod files;
mod findings;
mod following;
mod line;
mod outcome;
mod picture;
mod promises;
mod reports;
mod script;
mod stage;
mod trouble;
mod workflows;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Instant;

use act::{Act, Ending};
use picture::{Picture, is_gkes, text};
use promises::{PROMISES, Verdict, ensure};
use script::{Check, Command, Event, Script, Step, Takeover, Wish};
use stage::Stage;
use tempfile::TempDir;
use trouble::Trouble;

use crate::world::ingress;

/// A sequence spends most of its time waiting.
const AT_ONCE_FOR_EACH_CORE: usize = 8;

type Totals = BTreeMap<String, usize>;

#[test]
fn a_few_sequences_keep_every_promise() {
    soak(12);
}

#[test]
#[ignore = "takes minutes; `make soak` runs it"]
fn thousands_of_sequences_keep_every_promise() {
    soak(2000);
}

fn soak(usual_count: u64) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let first = number("MCI_SOAK_SEED");
    let count = number("MCI_SOAK_SEQUENCES").unwrap_or(first.map_or(usual_count, |_| 1));
    let seeds = Mutex::new((first.unwrap_or(0)..).take(count as usize));
    let next_seed = || seeds.lock().unwrap().next();
    let (totals, failed, began) = (Mutex::new(Totals::new()), Mutex::new(Vec::new()), Instant::now());
    let work = || {
        while let Some(seed) = next_seed() {
            let mut record = Record::default();
            let verdict = catch_unwind(AssertUnwindSafe(|| play(&Script::new(seed), &mut record)));
            if let Err(broken) = verdict.unwrap_or_else(|_| Err("a panic".into())) {
                println!("MCI_SOAK_SEED={seed} broke {broken}\n{}{}", record.story, record.last_details);
                failed.lock().unwrap().push(seed);
            } else if count == 1 {
                println!("{}", record.story);
            }
            let mut totals = totals.lock().unwrap();
            record.totals.into_iter().for_each(|(name, count)| *totals.entry(name).or_default() += count);
        }
    };
    let threads = AT_ONCE_FOR_EACH_CORE * std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads.min(count as usize)).for_each(|_| drop(scope.spawn(work))));

    let (totals, failed) = (totals.into_inner().unwrap(), failed.into_inner().unwrap());
    totals.iter().for_each(|(name, count)| println!("{count:>8} {name}"));
    println!("{count} sequences in {} s; {} failed", began.elapsed().as_secs(), failed.len());
    assert_eq!(failed, [0; 0], "these seeds failed");
}

#[derive(Default)]
struct Record {
    story: String,
    last_details: String,
    totals: Totals,
}

fn play(script: &Script, record: &mut Record) -> Verdict {
    writeln!(record.story, "{:?}", script.setup).unwrap();
    let mut stage = Stage::new(&script.setup);
    if let Some(naming) = script.setup.gke {
        stage.let_gke_serve(&script.first_wish, naming);
    }
    if let Some(backends) = script.setup.neighbour {
        let mut file = ingress("web", &[]);
        file["metadata"]["name"] = "twin".into();
        stage.world.write("twin.yaml", file.to_string());
        succeed(&stage, &format!("create twin -i twin.yaml -k kubeconfig --backends {backends}"))?;
    }
    for step in &script.steps {
        perform(&mut stage, step, record)?;
    }
    recover(&mut stage, script, record).map_err(|broken| format!("the recovery: {broken}"))
}

fn perform(stage: &mut Stage, step: &Step, record: &mut Record) -> Verdict {
    step.event.iter().for_each(|event| stage.undergo(event));
    record.check(&Act::perform(stage, step))
}

/// Whatever has happened, `create --force` converges, `watch` loses no drain, and `delete` leaves nothing.
fn recover(stage: &mut Stage, script: &Script, record: &mut Record) -> Verdict {
    stage.undergo(&Event::Heal);
    stage.let_events_expire();
    let wish = Wish {
        clusters: script.setup.sites.iter().map(|site| site.name).collect(),
        backends: "auto",
        ..script.last_wish.clone()
    };
    let deploy = [Command::Create { wish: wish.clone(), force: true }, Command::Plan(wish)];
    for command in way_to_rest(stage, script).into_iter().chain(deploy) {
        must_succeed(stage, command, record)?;
    }
    stage.undergo(&Event::Renew(Vec::new()));
    perform(stage, &script.last_drain, record)?;
    must_succeed(stage, Command::Delete { cleans_clusters: true }, record)?;
    if script.setup.neighbour.is_some() {
        succeed(stage, "delete twin -k kubeconfig")?;
    }
    if script.setup.gke.is_some() {
        // `takeover --finish` leaves what other Ingresses may share, and the NEGs that those use.
        let mut left = stage.world.sandbox.created();
        left.retain(|path| !is_gkes(&stage.world.sandbox.get(path).unwrap()));
        ensure!(left.is_empty(), "{left:?} are left");
        return Ok(());
    }
    stage.world.assert_clean();
    let negs = stage.world.sandbox.list("networkEndpointGroups");
    ensure!(negs.is_empty(), "NEGs are left: {:?}", negs.iter().map(|neg| &neg["name"]).collect::<Vec<_>>());
    Ok(())
}

/// The commands that end whatever is under way.
fn way_to_rest(stage: &Stage, script: &Script) -> Vec<Command> {
    let picture = Picture::of(stage);
    let [migration, change, takeover] =
        ["Migration", "SchemeChange", "Takeover"].map(|name| picture.stored(name));
    let forms: &[Takeover] = match text(&takeover, "Stage") {
        "going_back" => &[Takeover::Abort, Takeover::Switch, Takeover::Finish],
        "switched" | "finishing" => &[Takeover::Finish],
        _ if stage.is_held_by_gke() => &[Takeover::Switch, Takeover::Finish],
        _ => &[],
    };
    // A switch refuses a balancer that `create` has made, and says to do this.
    if stage.is_held_by_gke() && picture.status().is_some() && takeover.is_null() {
        let switch = forms.iter().copied().map(Command::Takeover);
        return [Command::Delete { cleans_clusters: true }].into_iter().chain(switch).collect();
    }
    let mut commands = Vec::new();
    if !migration.is_null() {
        commands.push(Command::Abort {
            from: text(&migration, "From").into(),
            to: text(&migration, "To").into(),
        });
    }
    // A switch refuses a balancer that has other clusters than GKE's, and says to do this.
    let mut others = BTreeSet::from_iter(picture.capacities().into_values().flat_map(BTreeMap::into_keys));
    others.remove("eu");
    if forms.contains(&Takeover::Switch) && !others.is_empty() {
        commands.extend([Command::Add { cluster: "eu", drained: false }, Command::SetCapacity("eu", 100)]);
        commands.extend(others.into_iter().map(Command::Remove));
    }
    if !change.is_null() {
        commands.push(Command::AbortSchemeChange {
            to: if change["To"] == "managed" { "managed" } else { "classic" },
        });
    }
    // A switch also refuses a managed one.
    if forms.contains(&Takeover::Switch) && picture.stored("Scheme") == "managed" {
        commands.push(Command::ChangeScheme { to: "classic", check: Check::None });
    }
    // `--finish` refuses a balancer that is drained, or has not followed a new node port or zone, and says to do this.
    let is_drained =
        picture.capacities().values().any(|one| one.values().flatten().all(|percent| *percent == 0));
    if (stage.is_ailing || stage.has_grown || is_drained)
        && matches!(text(&takeover, "Stage"), "switched" | "finishing")
    {
        commands.push(Command::Create { wish: script.first_wish.clone(), force: true });
        commands.extend(is_drained.then_some(Command::SetCapacity("eu", 100)));
    }
    commands.extend(forms.iter().copied().map(Command::Takeover));
    commands
}

fn must_succeed(stage: &Stage, command: Command, record: &mut Record) -> Verdict {
    let step = Step { allows_outage: true, ..Step::of(command) };
    let mut act = Act::perform(stage, &step);
    record.check(&act)?;
    // The error says to run it again.
    for _ in 0..3 {
        if act.has_lost_a_group() || act.error().contains("the takeover went back") {
            act = Act::perform(stage, &step);
            record.check(&act)?;
        }
    }
    ensure!(act.status() == Some(0), "the exit status is {:?}", act.status());
    Ok(())
}

/// For the neighbour's commands.
fn succeed(stage: &Stage, line: &str) -> Verdict {
    let Ending::Exit(captured) = act::run(stage, line, &TempDir::new().unwrap()) else {
        return Err(format!("`{line}`, which did not end"));
    };
    ensure!(captured.status == 0, "`{line}`: {}", captured.stderr);
    stage.world.settle();
    Ok(())
}

impl Record {
    fn check(&mut self, act: &Act) -> Verdict {
        let ending = match act.status() {
            Some(1) if act.writes.is_empty() => "refused",
            Some(1) => "failed",
            Some(_) => "succeeded",
            None => "left unfinished",
        };
        let Step { event, command, trouble, .. } = act.step;
        event.iter().for_each(|event| writeln!(self.story, "{event:?}").unwrap());
        writeln!(self.story, "$ mci {}", act.line).unwrap();
        if let Command::Create { wish, .. } | Command::Plan(wish) = command {
            writeln!(self.story, "    {wish:?}").unwrap();
        }
        let (writes, struck) = (act.writes.len(), act.faults_struck + usize::from(act.was_killed));
        writeln!(self.story, "    {ending} after {writes} writes; {struck} struck of {trouble:?}").unwrap();
        self.last_details =
            act.writes.iter().map(|write| format!("{write}\n")).collect::<String>() + &act.output();

        let counts = [
            (format!("{} {ending}", line::form(&act.line)), 1),
            ("in all: requests".into(), act.stage.world.sandbox.requests().len()),
            ("in all: commands".into(), 1),
            ("in all: faults".into(), act.faults_struck),
            ("in all: kills".into(), act.was_killed.into()),
            ("in all: overlaps".into(), act.other.is_some().into()),
            (
                "in all: after an interrupted command".into(),
                matches!(trouble, Trouble::AfterInterrupted { .. }).into(),
            ),
            (
                "in all: edited descriptions".into(),
                usize::from(matches!(trouble, Trouble::EditedDescription(_))) * struck,
            ),
            ("in all: traced requests".into(), act.observations.len()),
            ("in all: writes".into(), writes),
        ];
        for (name, count) in counts.into_iter().chain(following::counts(act)) {
            *self.totals.entry(name).or_default() += count;
        }
        PROMISES.iter().try_for_each(|(name, check)| check(act).map_err(|why| format!("\"{name}\": {why}")))
    }
}
