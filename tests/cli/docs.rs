//! The docs that can be checked by machine.

use std::fs;
use std::path::Path;

use regex::Regex;

#[test]
fn the_command_line_reference_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/cli.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, mci::reference()).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == mci::reference(),
        "docs/cli.md is out of date: run `make docs`"
    );
}

#[test]
fn links_between_pages_lead_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let link = Regex::new(r"\]\(([\w./-]+)(#[^)]*)?\)").unwrap();
    for page in pages {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            assert!(page.with_file_name(&found[1]).exists(), "{} links to {}", page.display(), &found[1]);
        }
    }
}
