//! Makes random expressions of a given type from the grammar.

use fastrand::Rng;
use tidings_model::filter::signatures;

use super::grammar::{FAMILIES, PRODUCTIONS, TYPES, WORDS};

/// An expression, with those that it is made of.
#[derive(Clone, Default)]
pub struct Node {
    pub text: String,
    pub template: String,
    pub parts: Vec<Node>,
}

pub struct Generator {
    pub rng: Rng,
    /// The type and the template of each.
    pub productions: Vec<(String, String)>,
    /// Whether parentheses are left out at random, so that precedence decides what the text means.
    pub bare: bool,
    handwritten: usize,
}

impl Generator {
    pub fn new(rng: Rng) -> Self {
        let listed =
            PRODUCTIONS.iter().flat_map(|(of, list)| list.split('¦').map(|text| (of.to_string(), text.into())));
        let mut productions: Vec<_> = listed.collect();
        let handwritten = productions.len();
        productions.extend(signatures().map(|(name, arguments, result)| production(name, &arguments, &result)));
        Self { rng, productions, bare: false, handwritten }
    }

    pub fn expression(&mut self, of: &str, depth: u32) -> Node {
        if depth == 0 {
            return Node { text: self.leaf(of), ..Node::default() };
        }
        let range = if self.rng.bool() { ..self.handwritten } else { ..self.productions.len() };
        let fitting: Vec<usize> = (0..range.end).filter(|&n| [of, "T"].contains(&&*self.productions[n].0)).collect();
        let chosen = self.rng.choice(fitting).unwrap();
        self.expand(chosen, Some(of), depth)
    }

    /// Fills the holes of one production.
    pub fn expand(&mut self, production: usize, of: Option<&str>, depth: u32) -> Node {
        let (result, template) = self.productions[production].clone();
        // The first types have the most rules.
        let most = if self.rng.bool() { 13 } else { TYPES.len() };
        let any = of.filter(|_| result == "T").unwrap_or(TYPES[self.rng.usize(..most)].0);
        let mut pieces = template.split(['«', '»']);
        let (mut text, mut parts) = (pieces.next().unwrap().to_owned(), Vec::new());
        while let Some((hole, after)) = pieces.next().zip(pieces.next()) {
            let hole = hole.replace('T', any);
            if let Some((_, words)) = WORDS.iter().find(|(name, _)| *name == hole) {
                text += pick(&mut self.rng, words);
            } else if let Some(name) = hole.strip_prefix('=') {
                text += name;
            } else {
                let part = self.part(&hole, depth);
                let is_word = part.text.chars().all(char::is_alphanumeric) && !after.starts_with('[');
                text += &if is_word || (self.bare && self.rng.u8(..4) > 0) {
                    part.text.clone()
                } else {
                    format!("({})", part.text)
                };
                parts.push(part);
            }
            text += after;
        }
        Node { text, template, parts }
    }

    fn part(&mut self, hole: &str, depth: u32) -> Node {
        let depth = self.rng.u32(..depth);
        let Some(of) = hole.strip_prefix('~') else { return self.expression(hole, depth) };
        if self.rng.u8(..6) == 0 {
            let values = TYPES.iter().find(|(name, ..)| *name == of).unwrap().2;
            let text = if self.rng.u8(..4) == 0 { "NULL".into() } else { quoted(pick(&mut self.rng, values)) };
            return Node { text, ..Node::default() };
        }
        let family = FAMILIES.into_iter().find(|family| family.contains(&of));
        let of = family.map_or(of, |family| family[self.rng.usize(..family.len())]);
        self.expression(of, depth)
    }

    fn leaf(&mut self, of: &str) -> String {
        let (_, column, values, constants) =
            TYPES.iter().find(|(name, ..)| *name == of).unwrap_or_else(|| panic!("no type {of}"));
        match self.rng.u8(..30) {
            0 => format!("NULL::{of}"),
            1..5 => format!("{}::{of}", quoted(pick(&mut self.rng, values))),
            5..11 => pick(&mut self.rng, constants).into(),
            _ => (*column).into(),
        }
    }
}

impl Node {
    /// This and all that it is made of.
    pub fn all(&self) -> Vec<&Self> {
        self.parts.iter().flat_map(Self::all).chain([self]).collect()
    }
}

fn pick(rng: &mut Rng, list: &'static str) -> &'static str {
    rng.choice(list.split('¦').collect::<Vec<_>>()).unwrap()
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn production(name: &str, arguments: &[String], result: &str) -> (String, String) {
    let definite = |of: &str| match of {
        "any" => "int".to_owned(),
        "anyarray" => "int[]".into(),
        "char" => "char(3)".into(),
        _ => of.into(),
    };
    let hole = |of: &String| match of.strip_suffix("[]") {
        Some("enum") => "ARRAY[mood, mood]".into(),
        Some(element) if TYPES.iter().all(|(name, ..)| name != of) => {
            format!("ARRAY[«{0}», «{0}»]::{0}[]", definite(element))
        }
        _ => format!("«{}»", definite(of)),
    };
    let mut holes: Vec<String> = arguments.iter().map(hole).collect();
    match (name, &mut holes[..]) {
        ("extract" | "date_part" | "date_trunc", [unit, rest @ ..]) => {
            *unit = "«unit»".into();
            rest.iter_mut().skip(1).for_each(|zone| *zone = "«zone»".into());
        }
        ("timezone", [zone, _]) if zone == "«text»" => *zone = "«zone»".into(),
        ("repeat" | "lpad" | "rpad" | "round" | "trunc", [_, count, ..]) => *count = "«small»".into(),
        _ => {}
    }
    let template = match (name, &holes[..]) {
        ("::", [value]) => format!("{value}::{result}"),
        ("position", [text, sought]) => format!("position({sought} IN {text})"),
        ("extract", [_, value]) => format!("extract(«unit» FROM {value})"),
        _ if name.starts_with(char::is_alphabetic) => format!("{name}({})", holes.join(", ")),
        (_, [left, right]) => format!("{left} {name} {right}"),
        _ => format!("{name} {}", holes[0]),
    };
    (definite(result), template)
}
