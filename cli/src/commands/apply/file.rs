//! Reads a TOML file into the body of a plan, and names the line of each mistake.
//!
//! No message quotes a line or a value, since either may have a secret.

use std::{
    collections::HashMap,
    io::BufReader,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value, json};
use tidings_model::{SourceName, Span, Start, input::read_text, suggest};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    secrets,
    shape::{FILE, SECRET_SOURCE, Shape},
};
use crate::{Failure, input};

const MAX_TOLD: usize = 20;

/// A line if it has one, and what is wrong.
type Mistake = (Option<usize>, String);

pub struct File {
    name: String,
    /// Where the paths of secrets begin.
    folder: PathBuf,
    /// The offset of each line feed.
    breaks: Vec<usize>,
    /// The line of each key, by its path.
    lines: HashMap<Vec<String>, usize>,
    mistakes: Vec<Mistake>,
}

impl File {
    /// Gives its definitions too, with their secrets.
    pub fn read(path: &Path) -> Result<(Self, Value), Failure> {
        let name = if path == "-" { "standard input".into() } else { path.display().to_string() };
        let text = read_text(&mut BufReader::new(input::open(path)?.0));
        let text = text.map_err(|error| Failure::bad_input(format_args!("cannot read {name}: {error}")))?;
        // A query whose line ends differed would be another query, and its view would start afresh.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut file = Self {
            name,
            folder: path.parent().unwrap_or(path).into(),
            breaks: text.match_indices('\n').map(|(offset, _)| offset).collect(),
            lines: HashMap::new(),
            mistakes: Vec::new(),
        };
        let wanted = match DeTable::parse(&text) {
            Ok(table) => file.value(&[], &Spanned::new(0..0, DeValue::Table(table.into_inner())), &FILE),
            Err(error) => {
                let line = error.span().map(|span| file.line(span.start));
                file.mistakes.push((line, format!("this is not TOML: {}", error.message())));
                Value::Null
            }
        };
        file.refuse(file.mistakes.clone())?;
        Ok((file, wanted))
    }

    /// The line of a definition's member, or else of the definition.
    pub fn line_of(&self, table: &str, name: &str, member: Option<&str>) -> Option<usize> {
        let line = |path: &[&str]| self.lines.get(&Vec::from_iter(path.iter().map(ToString::to_string))).copied();
        member.and_then(|member| line(&[table, name, member])).or_else(|| line(&[table, name]))
    }

    /// Fails if there is a mistake.
    pub fn refuse(&self, mut mistakes: Vec<Mistake>) -> Result<(), Failure> {
        let count = match mistakes.len() {
            0 => return Ok(()),
            1 => "a mistake".into(),
            count => format!("{count} mistakes"),
        };
        mistakes.sort_by_key(|(line, _)| line.unwrap_or(usize::MAX));
        let mut message = format!("{} has {count}, so nothing was changed", self.name);
        for (line, what) in mistakes.iter().take(MAX_TOLD) {
            message += &line.map_or(format!("\n{what}"), |line| format!("\nline {line}: {what}"));
        }
        message.extend((mistakes.len() > MAX_TOLD).then(|| format!("\nand {} more", mistakes.len() - MAX_TOLD)));
        Err(Failure::bad_input(message))
    }

    /// Null if it has a mistake. It goes no deeper than the shape does.
    fn value(&mut self, path: &[&str], value: &Spanned<DeValue<'_>>, shape: &Shape) -> Value {
        let at = value.span().start;
        let read = match (shape, value.get_ref()) {
            (Shape::Text | Shape::Secret, DeValue::String(text)) => Some(json!(text)),
            (Shape::Name, DeValue::String(text)) => Some(self.name(path, at, text)),
            (Shape::Flag, DeValue::Boolean(flag)) => Some(json!(flag)),
            (Shape::Count(most), DeValue::Integer(number)) => {
                u64::from_str_radix(number.as_str(), number.radix()).ok().filter(|count| count <= most).map(Value::from)
            }
            (Shape::Length | Shape::Lengths, DeValue::String(text)) => length(text),
            (Shape::Length | Shape::Lengths, DeValue::Integer(seconds)) => length(&seconds.to_string()),
            (Shape::Length | Shape::Lengths, DeValue::Float(seconds)) => length(seconds.as_str()),
            (Shape::Start, DeValue::String(text)) => start(text),
            (Shape::Start, DeValue::Datetime(time)) => start(&time.to_string()),
            (Shape::Word(words), DeValue::String(text)) => {
                words.iter().find(|word| word.eq_ignore_ascii_case(text)).map(|word| json!(word))
            }
            (Shape::Secret, DeValue::Table(_)) => Some(self.secret(path, value)),
            (Shape::Lengths, DeValue::Array(list)) => {
                Some(list.iter().map(|one| self.value(path, one, &Shape::Length)).collect())
            }
            (Shape::List(each), DeValue::Array(list)) => {
                Some(list.iter().map(|one| self.value(path, one, each)).collect())
            }
            (Shape::Each(_) | Shape::Table(..) | Shape::Either(_), DeValue::Table(table)) => {
                Some(self.table(path, at, table, shape))
            }
            _ => None,
        };
        read.unwrap_or_else(|| self.mistake(at, format!("{} must be {}", shown(path), shape.described())))
    }

    fn table(&mut self, path: &[&str], at: usize, table: &DeTable<'_>, shape: &Shape) -> Value {
        let members: &[_] = if let Shape::Table(members, _) | Shape::Either(members) = shape { members } else { &[] };
        let names = || members.iter().map(|(name, _)| *name);
        let (mut read, mut has_unknown) = (Map::new(), false);
        for (key, value) in table {
            let (key_at, key): (_, &str) = (key.span().start, key.get_ref());
            let own_shape = match (shape, members.iter().find(|(name, _)| *name == key)) {
                (Shape::Each(each), _) => *each,
                (_, Some((_, member))) => member,
                (_, None) => {
                    let all = || format!("it may have {}", names().collect::<Vec<_>>().join(", "));
                    let hint = suggest(key, names()).map_or_else(all, |name| format!("did you mean {name}?"));
                    self.mistake(key_at, format!("{} has the unknown key {}; {hint}", shown(path), shown(&[key])));
                    has_unknown = true;
                    continue;
                }
            };
            let path = [path, &[key]].concat();
            self.name(&path, key_at, key);
            self.lines.insert(path.iter().map(ToString::to_string).collect(), self.line(key_at));
            read.insert(key.into(), self.value(&path, value, own_shape));
        }
        // A key that is unknown is likely the one that is missing.
        let lacking = match shape {
            _ if has_unknown => None,
            Shape::Table(_, needed) => names().take(*needed).find(|name| !read.contains_key(*name)).map(String::from),
            Shape::Either(_) if read.len() != 1 => Some(format!("either {}", names().collect::<Vec<_>>().join(" or "))),
            _ => None,
        };
        lacking.map_or(Value::Object(read), |key| self.mistake(at, format!("{} needs {key}", shown(path))))
    }

    fn secret(&mut self, path: &[&str], source: &Spanned<DeValue<'_>>) -> Value {
        let given = self.value(path, source, &SECRET_SOURCE);
        let found = match (given["env"].as_str(), given["file"].as_str()) {
            (Some(name), _) => secrets::from_variable(name),
            (_, Some(file)) => secrets::from_file(&self.folder.join(file)),
            _ => return Value::Null,
        };
        found.map_or_else(|why| self.mistake(source.span().start, format!("{}: {why}", shown(path))), Value::from)
    }

    fn name(&mut self, path: &[&str], at: usize, text: &str) -> Value {
        match text.parse::<SourceName>() {
            Ok(_) => text.into(),
            Err(_) => self.mistake(at, format!("{}: a name has 1 to 255 bytes and no control characters", shown(path))),
        }
    }

    fn mistake(&mut self, at: usize, what: String) -> Value {
        self.mistakes.push((Some(self.line(at)), what));
        Value::Null
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.breaks.partition_point(|end| *end < offset)
    }
}

fn length(text: &str) -> Option<Value> {
    text.parse::<Span>().ok().map(|length| json!(length))
}

fn start(text: &str) -> Option<Value> {
    text.parse::<Start>().ok().map(|start| json!(start))
}

/// A key as TOML writes it.
fn shown(path: &[&str]) -> String {
    let key = |key: &&str| {
        let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let key: String = key.chars().take(64).collect();
        if is_bare { key } else { format!("{key:?}") }
    };
    if path.is_empty() { "the file".into() } else { path.iter().map(key).collect::<Vec<_>>().join(".") }
}
