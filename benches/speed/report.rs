//! One Markdown table, printed a row at a time.

use crate::tool::Run;

const COLUMNS: [&str; 11] = [
    "Size            ",
    "Job      ",
    "Tool     ",
    "Seconds",
    "× floor",
    "× Terraform",
    "CPU seconds",
    "Requests",
    "Peak MB",
    "Peak operations",
    "Targets",
];

pub struct Target {
    pub what: &'static str,
    pub value: f64,
    pub most: f64,
}

pub fn heading() {
    print(COLUMNS.map(String::from));
    print(COLUMNS.map(|column| "-".repeat(column.chars().count())));
}

pub fn row(run: &Run, terraform: Option<&Run>, targets: &[Target]) {
    let usage = run.usage;
    print([
        run.size.label.into(),
        format!("{:?}", run.job).to_lowercase(),
        run.tool.into(),
        format!("{:.2}", usage.seconds),
        format!("{:.2}", usage.seconds / run.job.floor()),
        terraform.map(|peer| format!("{:.2}", usage.seconds / peer.usage.seconds)).unwrap_or_default(),
        format!("{:.2}", usage.cpu_seconds),
        run.requests.to_string(),
        format!("{:.0}", usage.megabytes),
        run.peak_operations.to_string(),
        verdict(targets),
    ]);
}

fn verdict(targets: &[Target]) -> String {
    let missed: Vec<String> = (targets.iter().filter(|target| target.value > target.most))
        .map(|Target { what, value, most }| format!("{what} {value:.2} > {most:.1}"))
        .collect();
    match (targets, missed.is_empty()) {
        ([], _) => String::new(),
        (_, true) => "met".into(),
        (_, false) => format!("MISSED: {}", missed.join(", ")),
    }
}

fn print(cells: [String; COLUMNS.len()]) {
    let padded = cells.iter().zip(COLUMNS).map(|(cell, column)| format!("{cell:0$}", column.chars().count()));
    println!("| {} |", padded.collect::<Vec<_>>().join(" | "));
}
