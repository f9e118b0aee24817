//! Bytes into text, and the limits on every YAML file that is read.

use crate::model::Problem;

pub const MAX_FILE_BYTES: usize = 4 << 20;
pub const MAX_DEPTH: usize = 64;
pub const MAX_ANCHORS: usize = 10_000;
/// Keys, scalars, lists and maps, with each alias counted as all that it stands for.
pub const MAX_VALUES: usize = 250_000;
/// Likewise with aliases expanded.
pub const MAX_TEXT_BYTES: usize = 2 * MAX_FILE_BYTES;
pub const TRIM_HINT: &str = "Leave out what the load balancer does not use.";

/// Reads UTF-8 or UTF-16, with or without a byte order mark. Every line of the result ends in `\n` alone.
pub fn decode(bytes: &[u8]) -> Result<String, Problem> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Problem::new(format!(
            "the file is larger than the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        ))
        .hint(TRIM_HINT));
    }
    let text = match bytes {
        [0xFF, 0xFE, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
            let breaks = bytes.iter().take(error.valid_up_to()).filter(|byte| **byte == b'\n').count();
            not_text(&format!("line {} is not UTF-8", breaks + 1))
        }),
    }?;
    if text.contains('\0') {
        return Err(not_text("the file is not UTF-8 or UTF-16 text: it holds a NUL character"));
    }
    // Files joined with `cat` have a mark at the start of each.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    Ok(text.replace("\n\u{feff}", "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Problem> {
    let (pairs, rest) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok().filter(|_| rest.is_empty()).ok_or_else(|| not_text("the file starts as UTF-16, but is damaged"))
}

fn not_text(message: &str) -> Problem {
    Problem::new(message).hint("Save the file as UTF-8.")
}

/// What copying from a web page has left in a line, which may be why the YAML is not valid.
pub fn pasting_trace(line: &str) -> Option<&'static str> {
    let fence = line.starts_with("```").then_some("a Markdown fence");
    fence.or(line.contains('\u{a0}').then_some("a no-break space"))
}

/// The same limits for a file that is read with serde. Errors show no part of the file, which may hold secrets.
pub fn yaml_options() -> serde_saphyr::Options {
    serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_anchors: MAX_ANCHORS,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    }
}
