//! Writes the sandbox's files, and never replaces one of the user's.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

use crate::model::{Problem, short_hash};

/// The first line of a file that may be replaced. The checksum tells whether anyone has changed it.
fn mark(text: &str) -> String {
    format!("# Written by `mci sandbox`, which replaces it unless it is changed ({}).", short_hash(text, 8))
}

/// Makes the directory, and keeps other sandboxes out of it for as long as the result is open.
pub fn claim(directory: &Path) -> Result<File, Problem> {
    let opened = fs::create_dir_all(directory).and_then(|()| File::open(directory));
    let lock = opened.map_err(|error| unwritable(directory, &error))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(unwritable(directory, &error)),
        Err(TryLockError::WouldBlock) => {
            let problem =
                Problem::new(format!("another sandbox is running with its files in {}", directory.display()));
            Err(problem.hint("Stop it, or choose another --dir."))
        }
    }
}

/// Writes none of the files if one is the user's.
pub fn replace_own(files: &[(&str, &str)]) -> Result<(), Problem> {
    let is_own = |path: &str| {
        Path::new(path).is_file()
            && fs::read_to_string(path)
                .is_ok_and(|found| found.split_once('\n').is_some_and(|(first, rest)| first == mark(rest)))
    };
    let present: Vec<&str> =
        files.iter().map(|(path, _)| *path).filter(|path| fs::symlink_metadata(path).is_ok()).collect();
    if let Some(path) = present.iter().find(|path| !is_own(path)) {
        let problem = Problem::new(format!("{path} is not as `mci sandbox` wrote it, so it is not replaced"));
        return Err(problem.hint("Move it away, or choose another --dir."));
    }
    for (path, text) in files {
        let removed = if present.contains(path) { fs::remove_file(path) } else { Ok(()) };
        let written = removed.and_then(|()| create(path, &format!("{}\n{text}", mark(text))));
        written.map_err(|error| unwritable(Path::new(path), &error))?;
    }
    Ok(())
}

pub fn create(path: &str, text: &str) -> io::Result<()> {
    File::create_new(path)?.write_all(text.as_bytes())
}

pub fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(format!("{} cannot be written: {error}", path.display())).hint("Choose another --dir.")
}
