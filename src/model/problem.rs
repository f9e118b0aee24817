//! What went wrong, and what to do about it.

use std::fmt;

use serde::Serialize;

/// An error or a warning for the user. It never holds a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub message: String,
    /// The cluster it was found in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The Compute resource or Kubernetes object that a failed step was about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The server's own code, such as `INCOMPATIBLE_BACKEND_SERVICES`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn in_cluster(self, cluster: impl Into<String>) -> Self {
        Self { cluster: Some(cluster.into()), ..self }
    }

    pub fn about(self, resource: impl Into<String>) -> Self {
        Self { resource: Some(resource.into()), ..self }
    }

    pub fn code(self, code: impl Into<String>) -> Self {
        Self { code: Some(code.into()), ..self }
    }
}

/// One line, without the hint.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(cluster) = &self.cluster {
            write!(f, "cluster {cluster}: ")?;
        }
        for part in [&self.resource, &self.code].into_iter().flatten() {
            write!(f, "{part}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Every reason why something could not be done, so that one run reports them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

/// Collects errors and warnings while a check goes on past its first fault. Repeats are dropped.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// Decisions that the user should know of, such as a forced balancing mode.
    pub notes: Vec<String>,
}

impl Report {
    pub fn error(&mut self, problem: Problem) {
        push_new(&mut self.errors, problem);
    }

    pub fn warn(&mut self, problem: Problem) {
        push_new(&mut self.warnings, problem);
    }

    pub fn note(&mut self, note: impl Into<String>) {
        push_new(&mut self.notes, note.into());
    }

    /// With every problem marked as that cluster's.
    pub fn in_cluster(mut self, cluster: &str) -> Self {
        self.errors
            .iter_mut()
            .chain(&mut self.warnings)
            .for_each(|problem| problem.cluster = Some(cluster.into()));
        self
    }

    pub fn absorb(&mut self, other: Self) {
        other.errors.into_iter().for_each(|problem| self.error(problem));
        other.warnings.into_iter().for_each(|problem| self.warn(problem));
        other.notes.into_iter().for_each(|note| self.note(note));
    }

    /// The value, or `None` with its errors recorded.
    pub fn take<T>(&mut self, result: Result<T, impl Into<Problems>>) -> Option<T> {
        result.map_err(|problems| problems.into().0.into_iter().for_each(|problem| self.error(problem))).ok()
    }

    /// Hands over the errors so far, if there are any.
    pub fn check(&mut self) -> Result<(), Problems> {
        if self.errors.is_empty() { Ok(()) } else { Err(Problems(std::mem::take(&mut self.errors))) }
    }
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
