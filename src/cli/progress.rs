//! Progress on standard error: a live list of what is running on a terminal, plain lines on a pipe.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use console::Style;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use super::console::{Console, Stream, printable};
use crate::model::{Problem, Verb, counted};
use crate::reconcile::{Activity, Listener, State};

const LIVE_ENTRIES: usize = 8;
/// How often a pipe hears of one wait, however often what it sees changes.
const REPEAT_AFTER: Duration = Duration::from_secs(5);

type Running = Arc<Mutex<BTreeMap<usize, (Activity, Option<Instant>)>>>;

pub struct Progress {
    console: Console,
    is_verbose: bool,
    /// With when a pipe was last told what each one sees.
    running: Running,
}

fn lock(running: &Running) -> MutexGuard<'_, BTreeMap<usize, (Activity, Option<Instant>)>> {
    running.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Progress {
    pub fn new(console: Console, verbosity: u8) -> Self {
        let running = Running::default();
        let live = console.stderr.width.and_then(|width| {
            let (running, stream) = (running.clone(), console.stderr);
            let draw = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
                out.write_str(&live_lines(&running, stream, width)).unwrap_or_default()
            };
            let style = ProgressStyle::with_template("{running}").ok()?.with_key("running", draw);
            Some(ProgressBar::new_spinner().with_style(style))
        });
        console.set_live(live);
        Self { console, is_verbose: verbosity > 0, running }
    }

    pub fn finish(&self) {
        self.console.set_live(None);
    }

    fn line(&self, style: Style, word: &str, text: &str) {
        let stream = self.console.stderr;
        self.console.err(&stream.wrap(&format!("{} ", stream.paint(style, word)), text, 2));
    }

    fn running(&self, activity: &Activity) {
        let mut running = lock(&self.running);
        let is_new = !running.contains_key(&activity.id);
        let (shown, last_told) = running.entry(activity.id).or_insert_with(|| (activity.clone(), None));
        *shown = activity.clone();
        let has_news =
            activity.detail.is_some() && last_told.is_none_or(|told| told.elapsed() >= REPEAT_AFTER);
        if has_news {
            *last_told = Some(Instant::now());
        }
        drop(running);
        let is_worth_a_line = has_news || (is_new && (self.is_verbose || activity.verb != Verb::Read));
        if self.console.stderr.width.is_none() && is_worth_a_line {
            self.line(Style::new(), words(activity.verb).0, &(what(activity) + &seen(activity)));
        }
    }
}

impl Listener for Progress {
    fn changed(&self, activity: &Activity) {
        if activity.state == State::Running {
            return self.running(activity);
        }
        lock(&self.running).remove(&activity.id);
        let (_, done, plain) = words(activity.verb);
        let what = what(activity);
        match activity.state {
            _ if activity.verb == Verb::Read => {}
            State::Done => self.line(
                Style::new().green(),
                done,
                &format!("{what} ({:.1}s)", activity.began.elapsed().as_secs_f64()),
            ),
            State::Failed => self.line(Style::new().red().bold(), "Failed", &format!("to {plain} {what}")),
            State::Outdated => {
                self.line(Style::new().yellow(), "Reading again", &format!("before trying to {plain} {what}"))
            }
            State::Skipped | State::Running => {
                self.line(Style::new().dim(), "Skipped:", &format!("{plain} {what}"))
            }
        }
    }

    fn warned(&self, warning: &Problem) {
        self.line(Style::new().yellow().bold(), "Warning:", &warning.to_string());
        warning
            .hint
            .iter()
            .for_each(|hint| self.console.err(&super::reply::hint_lines(hint, self.console.stderr)));
    }

    fn noted(&self, note: &str) {
        self.console.err(&self.console.stderr.wrap("", note, 2));
    }
}

/// For log lines, so that they do not tear the live display.
impl io::Write for &Progress {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.console.err(&printable(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// While it runs, when it is done, and after "to".
fn words(verb: Verb) -> (&'static str, &'static str, &'static str) {
    match verb {
        Verb::Create => ("Creating", "Created", "create"),
        Verb::Update => ("Updating", "Updated", "update"),
        Verb::Delete => ("Deleting", "Deleted", "delete"),
        Verb::Wait => ("Waiting for", "Waited for", "wait for"),
        Verb::Read => ("Reading", "Read", "read"),
    }
}

fn what(activity: &Activity) -> String {
    format!(
        "{}{}",
        activity.subject,
        activity.cluster.as_ref().map(|cluster| format!(" in {cluster}")).unwrap_or_default()
    )
}

fn seen(activity: &Activity) -> String {
    activity.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default()
}

/// For the report of a command that was cut short.
pub fn in_flight(activity: &Activity) -> String {
    let operation =
        activity.operation.as_ref().map(|name| format!(" (operation {name})")).unwrap_or_default();
    format!("{} {}{operation}{}", words(activity.verb).0.to_lowercase(), what(activity), seen(activity))
}

fn live_lines(running: &Running, stream: Stream, width: usize) -> String {
    let running = lock(running);
    let fit = |text: &str, width: usize| {
        console::truncate_str(&printable(text).replace('\n', " "), width, "…").into_owned()
    };
    let mut lines = Vec::new();
    for (activity, _) in running.values().take(LIVE_ENTRIES) {
        let time = format!("{:>4}s", activity.began.elapsed().as_secs());
        let text = fit(
            &format!("{} {}", words(activity.verb).0, what(activity)),
            width.saturating_sub(time.len() + 2),
        );
        lines.push(format!("{} {text}", stream.paint(Style::new().cyan(), &time)));
        lines.extend(activity.detail.iter().map(|detail| {
            format!("      {}", stream.paint(Style::new().dim(), &fit(detail, width.saturating_sub(7))))
        }));
    }
    if running.len() > LIVE_ENTRIES {
        lines.push(format!("      and {}", counted(running.len() - LIVE_ENTRIES, "more step")));
    }
    lines.join("\n")
}
