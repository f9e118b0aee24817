//! Standard output and error, real or captured. A closed stream is no error: the work must go on.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use console::{Style, Term};
use indicatif::ProgressBar;

use crate::model::Environment;

const LONGEST_UNBROKEN: usize = 50;
const REDRAW_AFTER: Duration = Duration::from_millis(100);

/// What a command printed, and its exit status.
#[derive(Clone, Debug, Default)]
pub struct Captured {
    pub status: u8,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Clone)]
pub struct Console {
    captured: Option<Arc<Mutex<Captured>>>,
    /// The live display, which makes way for whatever is printed.
    live: Arc<Mutex<Option<ProgressBar>>>,
    pub stdout: Stream,
    pub stderr: Stream,
}

#[derive(Clone, Copy, Default)]
pub struct Stream {
    /// `None` unless it is a terminal.
    pub width: Option<usize>,
    has_color: bool,
}

impl Stream {
    fn of(is_terminal: bool, term: &Term, environment: &Environment) -> Self {
        let is_capable = is_terminal && environment.get("TERM") != Some("dumb");
        Self {
            width: is_capable.then(|| term.size().1.into()),
            has_color: is_capable && environment.get("NO_COLOR").is_none(),
        }
    }

    /// The only way in which an escape sequence gets out.
    pub fn paint(self, style: Style, text: &str) -> String {
        style.force_styling(self.has_color).apply_to(printable(text)).to_string()
    }

    /// Breaks `text` at spaces to fit a terminal, after a `lead` of known width. A pipe gets whole lines, for grep.
    pub fn wrap(self, lead: &str, text: &str, indent: usize) -> String {
        let mut wrapped = lead.to_owned();
        let mut column = console::measure_text_width(lead);
        for (index, line) in printable(text).split('\n').enumerate() {
            // A suggested command must survive being copied.
            let width = self.width.filter(|_| !line.starts_with("gcloud ")).unwrap_or(usize::MAX);
            for (position, word) in unbreakable_parts(line).iter().enumerate() {
                let length = console::measure_text_width(word);
                if (position == 0 && index > 0) || (position > 0 && column + 1 + length > width) {
                    wrapped.push('\n');
                    wrapped.push_str(&" ".repeat(indent));
                    column = indent;
                } else if position > 0 {
                    wrapped.push(' ');
                    column += 1;
                }
                wrapped.push_str(word);
                column += length;
            }
        }
        wrapped + "\n"
    }
}

/// Words, and `short commands` whole.
fn unbreakable_parts(line: &str) -> Vec<String> {
    let mut parts = vec![String::new()];
    for (index, span) in line.split('`').enumerate() {
        let is_whole = index % 2 == 1 && span.len() <= LONGEST_UNBROKEN;
        let mut words = span.split(|c| c == ' ' && !is_whole);
        if let Some(last) = parts.last_mut() {
            last.extend((index > 0).then_some("`").into_iter().chain(words.next()));
        }
        parts.extend(words.map(Into::into));
    }
    parts
}

/// Text from files, clusters and Google must not drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        (c.is_control() && c != '\n') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

impl Console {
    pub fn of_process(environment: &Environment) -> Self {
        Self {
            captured: None,
            live: Arc::default(),
            stdout: Stream::of(io::stdout().is_terminal(), &Term::stdout(), environment),
            stderr: Stream::of(io::stderr().is_terminal(), &Term::stderr(), environment),
        }
    }

    pub fn capturing() -> Self {
        Self {
            captured: Some(Arc::default()),
            live: Arc::default(),
            stdout: Stream::default(),
            stderr: Stream::default(),
        }
    }

    pub fn is_of_process(&self) -> bool {
        self.captured.is_none()
    }

    pub fn captured(&self, status: u8) -> Captured {
        let captured = self
            .captured
            .as_ref()
            .map(|captured| captured.lock().unwrap_or_else(PoisonError::into_inner).clone());
        Captured { status, ..captured.unwrap_or_default() }
    }

    /// Clears the live display, and shows this one in its place.
    pub fn set_live(&self, bar: Option<ProgressBar>) {
        let mut live = self.live.lock().unwrap_or_else(PoisonError::into_inner);
        live.iter().for_each(ProgressBar::finish_and_clear);
        bar.iter().for_each(|bar| bar.enable_steady_tick(REDRAW_AFTER));
        *live = bar;
    }

    fn above_live<T>(&self, print: impl FnOnce() -> T) -> T {
        match &*self.live.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    /// Fails only if the result is lost without the reader wishing it, as on a full disk.
    pub fn out(&self, text: &str) -> io::Result<()> {
        let Some(captured) = &self.captured else {
            let written = self.above_live(|| {
                let mut stdout = io::stdout().lock();
                stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
            });
            return written.or_else(|error| {
                if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
            });
        };
        captured.lock().unwrap_or_else(PoisonError::into_inner).stdout.push_str(text);
        Ok(())
    }

    pub fn err(&self, text: &str) {
        match &self.captured {
            Some(captured) => captured.lock().unwrap_or_else(PoisonError::into_inner).stderr.push_str(text),
            None => drop(self.above_live(|| io::stderr().lock().write_all(text.as_bytes()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_short_commands_whole_and_a_pipe_whole_lines() {
        let (text, narrow) =
            ("Then run `mci create --force`, or ` not", Stream { width: Some(25), has_color: false });
        assert_eq!(narrow.wrap("* ", text, 2), "* Then run\n  `mci create --force`,\n  or ` not\n");
        assert_eq!(Stream::default().wrap("* ", text, 2), format!("* {text}\n"));
    }
}
