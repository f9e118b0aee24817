//! YAML into a tree that knows its lines.
//!
//! It is built from the parser's events, not with serde, because a repeated key or an unrendered template must
//! count against one object only, and must not hide the faults after it.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, StrInput};

use super::names::RENDER_HINT;
use super::text::{MAX_ANCHORS, MAX_DEPTH, MAX_TEXT_BYTES, MAX_VALUES, TRIM_HINT, pasting_trace};

const SYNTAX_HINT: &str =
    "Indent with spaces, and quote a value that starts with one of * & @ % ` or holds \": \".";

#[derive(Clone, Default)]
pub struct Node {
    /// From 1; 0 if it did not come from a file. A map's value has its key's line.
    pub line: usize,
    pub data: Data,
}

#[derive(Clone, Default)]
pub enum Data {
    #[default]
    Null,
    /// Numbers and booleans too: the reader of a field knows which it wants.
    Scalar {
        text: Rc<str>,
        is_quoted: bool,
    },
    List(Rc<[Node]>),
    /// With merge keys resolved, and repeated keys kept.
    Map(Rc<[Entry]>),
    /// `{{ ... }}`, which YAML takes for a map whose key is a map, or a value with another tool's `!tag`.
    Template,
}

pub type Entry = (Rc<str>, Node);

impl Node {
    pub fn from_json(value: &Value, line: usize) -> Self {
        let child = |value| Self::from_json(value, line);
        let data = match value {
            Value::Null => Data::Null,
            Value::String(text) => Data::Scalar { text: text.as_str().into(), is_quoted: true },
            Value::Array(items) => Data::List(items.iter().map(child).collect()),
            Value::Object(map) => {
                Data::Map(map.iter().map(|(key, v)| (key.as_str().into(), child(v))).collect())
            }
            other => Data::Scalar { text: other.to_string().into(), is_quoted: false },
        };
        Self { line, data }
    }
}

/// Why a file cannot be read any further.
pub struct Fault {
    pub line: usize,
    pub message: String,
    pub hint: &'static str,
}

impl Fault {
    fn new(line: usize, message: impl Into<String>, hint: &'static str) -> Self {
        Self { line, message: message.into(), hint }
    }
}

pub fn parse(text: &str) -> Result<Vec<Node>, Fault> {
    let mut options = Options::default();
    // Otherwise a long run of comment lines is an error.
    options.emit_comments = false;
    let mut builder = Builder {
        text,
        parser: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        total: Size::default(),
        line: 1,
        document_line: 1,
    };
    let mut documents = Vec::new();
    loop {
        match builder.next()? {
            Event::StreamEnd => return Ok(documents),
            Event::DocumentStart(..) => builder.document_line = builder.line,
            Event::StreamStart | Event::DocumentEnd => {}
            event => documents.push(builder.node(event, 0)?),
        }
    }
}

/// Aliases share their anchor's memory, but are counted in full: whoever walks the tree pays for each.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, (Data, Size)>,
    total: Size,
    line: usize,
    document_line: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<Event<'a>, Fault> {
        let Some(next) = self.parser.next() else { return Ok(Event::StreamEnd) };
        let (event, span) = next.map_err(|error| self.syntax_fault(&error))?;
        self.line = span.start.line();
        Ok(event)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node, Fault> {
        let (line, before, anchor) = (self.line, self.total, event.anchor_id());
        let has_foreign_tag = event.tag().is_some_and(|tag| tag.is_custom());
        self.total.depth = depth;
        self.spend(Size { values: 1, bytes: event.scalar().map_or(0, |(text, _)| text.len()), depth })?;
        let data = match event {
            Event::Scalar(text, style, _, tag) => {
                let is_string = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let is_quoted = is_string || style != ScalarStyle::Plain;
                match text.as_ref() {
                    "" | "~" | "null" | "Null" | "NULL" if !is_quoted => Data::Null,
                    text => Data::Scalar { text: text.into(), is_quoted },
                }
            }
            Event::SequenceStart(..) => Data::List(self.children(depth)?.into()),
            Event::MappingStart(..) => self.map(depth)?,
            Event::Alias(id) => {
                let (data, size) = self.anchors.get(&id).cloned().ok_or_else(|| {
                    Fault::new(line, "an alias is inside its own anchor", "Write the value out.")
                })?;
                self.spend(Size { depth: depth + size.depth, ..size })?;
                data
            }
            _ => return Err(Fault::new(line, "not valid YAML: a value is missing", SYNTAX_HINT)),
        };
        let data = if has_foreign_tag { Data::Template } else { data };
        if let Some(id) = anchor {
            let Size { values, bytes, depth: deepest } = self.total;
            let size =
                Size { values: values - before.values, bytes: bytes - before.bytes, depth: deepest - depth };
            self.anchors.insert(id, (data.clone(), size));
        }
        self.total.depth = self.total.depth.max(before.depth);
        Ok(Node { line, data })
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>, Fault> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd | Event::MappingEnd => return Ok(children),
                event => children.push(self.node(event, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Data, Fault> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        for [key, value] in self.children(depth)?.as_chunks().0 {
            let value = Node { line: key.line, data: value.data.clone() };
            match &key.data {
                Data::Scalar { text, is_quoted: false } if &**text == "<<" => match value.data {
                    Data::List(sources) => merged.extend(sources.iter().cloned()),
                    _ => merged.push(value),
                },
                Data::Scalar { text, .. } => entries.push((text.clone(), value)),
                Data::Null => entries.push(("null".into(), value)),
                _ => return Ok(Data::Template),
            }
        }
        self.merge(&mut entries, merged)?;
        Ok(Data::Map(entries.into()))
    }

    /// The map's own keys win, then those of earlier sources.
    fn merge(&mut self, entries: &mut Vec<Entry>, sources: Vec<Node>) -> Result<(), Fault> {
        let (mut taken, mut known) = (HashSet::new(), 0);
        for source in sources {
            let Data::Map(offered) = source.data else {
                let hint = "Write `<<: *ANCHOR`, where the anchor is on a map.";
                return Err(Fault::new(source.line, "the merge key << needs a map or a list of maps", hint));
            };
            self.spend(Size { values: offered.len(), ..Size::default() })?;
            taken.extend(entries.iter().skip(known).map(|(key, _)| key.clone()));
            known = entries.len();
            entries.extend(offered.iter().filter(|(key, _)| !taken.contains(key)).cloned());
        }
        Ok(())
    }

    fn spend(&mut self, size: Size) -> Result<(), Fault> {
        self.total.values += size.values;
        self.total.bytes += size.bytes;
        self.total.depth = self.total.depth.max(size.depth);
        let limit = if self.total.depth > MAX_DEPTH {
            format!("{MAX_DEPTH} levels of nesting")
        } else if self.anchors.len() > MAX_ANCHORS {
            format!("{MAX_ANCHORS} anchors")
        } else if self.total.values > MAX_VALUES {
            format!("{MAX_VALUES} values, counting what aliases repeat")
        } else if self.total.bytes > MAX_TEXT_BYTES {
            format!("{} MiB of text, counting what aliases repeat", MAX_TEXT_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(over_limit(self.line, &limit))
    }

    /// Quotes nothing: the line may be a Secret's.
    fn syntax_fault(&self, error: &ScanError) -> Fault {
        let line = error.marker().line();
        let reason = match error.kind() {
            ErrorKind::RecursionLimitExceeded => {
                return over_limit(line, &format!("{MAX_DEPTH} levels of nesting"));
            }
            ErrorKind::UnexpectedCharacter { .. } => "unexpected character".to_owned(),
            _ => error.info(),
        };
        let lines = (1..=line).zip(self.text.lines()).skip(self.document_line.saturating_sub(1));
        let mut lines = lines.filter(|(_, text)| !text.trim_start().starts_with('#'));
        let message = format!("not valid YAML: {reason}");
        if let Some((first, trace)) = lines.clone().find_map(|(at, text)| Some((at, pasting_trace(text)?))) {
            let hint = "Copying from a web page brings those in. Keep only the YAML, with plain spaces.";
            return Fault::new(line, format!("{message}; line {first} has {trace}"), hint);
        }
        match lines.find(|(_, text)| text.contains("{{") || text.contains("{%")) {
            Some((first, _)) => Fault::new(
                line,
                format!("{message}; line {first} looks like an unrendered template"),
                RENDER_HINT,
            ),
            None => Fault::new(line, message, SYNTAX_HINT),
        }
    }
}

fn over_limit(line: usize, limit: &str) -> Fault {
    Fault::new(line, format!("the file is over the limit of {limit}"), TRIM_HINT)
}
