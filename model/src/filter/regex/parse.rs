//! Reads PostgreSQL's advanced regular expressions. Only whether a text matches is ever asked, so groups capture
//! nothing and greed makes no difference.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, Look, Repetition};

use super::{TOO_LARGE, classes};

const MAX_DEPTH: usize = 32;
/// PostgreSQL's limit on the numbers in `{m,n}`.
const MAX_BOUND: u32 = 255;
/// The ranges of characters in a pattern, once its repetitions are written out. `\w` has about 800.
const MAX_WEIGHT: usize = 300_000;

/// The pattern, and how many ranges of characters it took to read it.
pub(super) fn parse(pattern: &str, ignore_case: bool) -> Result<(Hir, usize), String> {
    let mut parser = Parser { rest: pattern, ignore_case, ..Parser::default() };
    if parser.options()? {
        let characters = parser.rest.chars().map(|c| Hir::class(Class::Unicode(parser.single(c))));
        return Ok((Hir::concat(characters.collect()), pattern.len()));
    }
    let hir = parser.branches(0)?;
    if parser.rest.is_empty() { Ok((hir, parser.weight + parser.listed)) } else { Err(invalid("a ) has no (")) }
}

#[derive(Default)]
struct Parser<'a> {
    rest: &'a str,
    ignore_case: bool,
    /// `.` and `[^…]` do not match a line break.
    stops_at_lines: bool,
    /// `^` and `$` match at line breaks too.
    anchors_at_lines: bool,
    /// Space and comments are ignored.
    expanded: bool,
    weight: usize,
    /// The ranges that have stood between brackets.
    listed: usize,
}

enum Atom {
    Char(char),
    Set(ClassUnicode),
    Constraint(Look),
}

impl Parser<'_> {
    /// Takes the options at the start, and tells whether the rest is plain text.
    fn options(&mut self) -> Result<bool, String> {
        if self.eat("***=") {
            return Ok(true);
        }
        self.eat("***:");
        let Some(options) = self.rest.strip_prefix("(?").filter(|rest| rest.starts_with(char::is_alphabetic)) else {
            return Ok(false);
        };
        let (letters, rest) = options.split_once(')').ok_or_else(|| invalid("its options have no )"))?;
        self.rest = rest;
        for letter in letters.chars() {
            match letter {
                'c' | 'i' => self.ignore_case = letter == 'i',
                't' | 'x' => self.expanded = letter == 'x',
                'm' | 'n' | 'p' | 's' | 'w' => {
                    self.stops_at_lines = !matches!(letter, 's' | 'w');
                    self.anchors_at_lines = !matches!(letter, 's' | 'p');
                }
                'q' => {}
                'b' | 'e' => return Err(unsupported(&format!("the option (?{letter})"))),
                _ => return Err(invalid(&format!("there is no option {letter:?}"))),
            }
        }
        Ok(letters.contains('q'))
    }

    fn branches(&mut self, depth: usize) -> Result<Hir, String> {
        if depth > MAX_DEPTH {
            return Err(format!("a regular expression may nest at most {MAX_DEPTH} groups"));
        }
        let (mut branches, mut pieces) = (Vec::new(), Vec::new());
        loop {
            self.skip_comments();
            if self.rest.is_empty() || self.rest.starts_with([')', '|']) {
                branches.push(Hir::concat(std::mem::take(&mut pieces)));
                if !self.eat("|") {
                    return Ok(Hir::alternation(branches));
                }
            } else {
                pieces.push(self.piece(depth)?);
            }
        }
    }

    /// An atom or a group, with its quantifier.
    fn piece(&mut self, depth: usize) -> Result<Hir, String> {
        if self.quantifier()?.is_some() {
            return Err(invalid("a quantifier has nothing to repeat"));
        }
        let weight_before = self.weight;
        self.charge(1)?;
        let hir = if self.eat("(") {
            self.group(depth)?
        } else {
            let set = match self.atom()? {
                Atom::Constraint(look) => return Ok(Hir::look(look)),
                Atom::Char(c) => self.single(c),
                Atom::Set(set) => set,
            };
            self.charge(set.ranges().len())?;
            Hir::class(Class::Unicode(set))
        };
        self.skip_comments();
        let Some((min, max)) = self.quantifier()? else { return Ok(hir) };
        self.eat("?");
        self.charge((self.weight - weight_before) * max.unwrap_or(min).saturating_sub(1) as usize)?;
        Ok(Hir::repetition(Repetition { min, max, greedy: true, sub: Box::new(hir) }))
    }

    fn group(&mut self, depth: usize) -> Result<Hir, String> {
        if self.eat("?=") || self.eat("?!") {
            return Err(unsupported("lookahead"));
        }
        if self.eat("?<=") || self.eat("?<!") {
            return Err(unsupported("lookbehind"));
        }
        self.eat("?:");
        let inner = self.branches(depth + 1)?;
        if self.eat(")") { Ok(inner) } else { Err(invalid("a ( has no )")) }
    }

    fn quantifier(&mut self) -> Result<Option<(u32, Option<u32>)>, String> {
        for (sign, bounds) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Ok(Some(bounds));
            }
        }
        let before = self.rest;
        let Some(min) = self.eat("{").then(|| self.bound()).flatten() else {
            self.rest = before;
            return Ok(None);
        };
        let max = if self.eat(",") { self.bound() } else { Some(min) };
        if !self.eat("}") || !(min..=MAX_BOUND).contains(&max.unwrap_or(min)) {
            return Err(invalid(&format!("write a bound as {{m}}, {{m,}} or {{m,n}}, with m <= n <= {MAX_BOUND}")));
        }
        Ok(Some((min, max)))
    }

    fn bound(&mut self) -> Option<u32> {
        let mut bound = None;
        self.skip_space();
        while let Some(digit) = self.digits(10, 1, 1) {
            bound = Some(digit.saturating_add(bound.unwrap_or(0_u32).saturating_mul(10)));
            self.skip_space();
        }
        bound
    }

    fn atom(&mut self) -> Result<Atom, String> {
        Ok(match self.next("it ends early")? {
            '^' => Atom::Constraint(if self.anchors_at_lines { Look::StartLF } else { Look::Start }),
            '$' => Atom::Constraint(if self.anchors_at_lines { Look::EndLF } else { Look::End }),
            '.' => Atom::Set(self.all_but(ClassUnicode::empty())),
            '[' if self.eat("[:<:]]") => Atom::Constraint(Look::WordStartAscii),
            '[' if self.eat("[:>:]]") => Atom::Constraint(Look::WordEndAscii),
            '[' if self.eat("^") => Atom::Set(self.brackets().map(|set| self.all_but(set))?),
            '[' => Atom::Set(self.brackets()?),
            '\\' => self.escape()?,
            c => Atom::Char(c),
        })
    }

    fn escape(&mut self) -> Result<Atom, String> {
        let coded = |code: Option<u32>| {
            let code = code.ok_or_else(|| invalid("an escape names no character"))?;
            char::from_u32(code)
                .map(Atom::Char)
                .ok_or_else(|| "an escape outside Unicode is not supported in a filter".to_owned())
        };
        Ok(match self.next(r"it ends with \")? {
            'a' => Atom::Char('\x07'),
            'b' => Atom::Char('\x08'),
            'B' => Atom::Char('\\'),
            'e' => Atom::Char('\x1b'),
            'f' => Atom::Char('\x0c'),
            'n' => Atom::Char('\n'),
            'r' => Atom::Char('\r'),
            't' => Atom::Char('\t'),
            'v' => Atom::Char('\x0b'),
            'c' => coded(Some(u32::from(self.next(r"it ends with \c")?) & 31))?,
            'u' => coded(self.digits(16, 4, 4))?,
            'U' => coded(self.digits(16, 8, 8))?,
            'x' => coded(self.digits(16, 1, 255))?,
            '0' => coded(self.digits(8, 0, 2))?,
            'A' => Atom::Constraint(Look::Start),
            'Z' => Atom::Constraint(Look::End),
            'm' => Atom::Constraint(Look::WordStartAscii),
            'M' => Atom::Constraint(Look::WordEndAscii),
            'y' => Atom::Constraint(Look::WordAscii),
            'Y' => Atom::Constraint(Look::WordAsciiNegate),
            c @ ('d' | 'D') => self.class("digit", c == 'D')?,
            c @ ('s' | 'S') => self.class("space", c == 'S')?,
            c @ ('w' | 'W') => self.class("word", c == 'W')?,
            c @ '1'..='9' => return Err(unsupported(&format!(r"the back reference \{c}"))),
            c if c.is_ascii_alphabetic() => return Err(invalid(&format!(r"there is no escape \{c}"))),
            c => Atom::Char(c),
        })
    }

    fn brackets(&mut self) -> Result<ClassUnicode, String> {
        let mut ranges = Vec::new();
        while ranges.is_empty() || !self.eat("]") {
            if !ranges.is_empty() && self.at_range() {
                return Err(invalid("a range has no first character"));
            }
            let set = match self.member()? {
                Atom::Char(first) if self.at_range() && self.eat("-") => match self.member()? {
                    Atom::Char(last) if first <= last => self.range(first, last)?,
                    _ => return Err(invalid("a range must end with a character that is not before its first")),
                },
                Atom::Char(c) => self.single(c),
                Atom::Set(set) => set,
                Atom::Constraint(_) => return Err(invalid("a constraint stands between [ and ]")),
            };
            ranges.extend_from_slice(set.ranges());
            self.listed += set.ranges().len();
            if self.listed > MAX_WEIGHT {
                return Err(TOO_LARGE.into());
            }
        }
        Ok(ClassUnicode::new(ranges))
    }

    fn at_range(&self) -> bool {
        self.rest.starts_with('-') && !self.rest.starts_with("-]")
    }

    fn member(&mut self) -> Result<Atom, String> {
        match self.next("a [ has no ]")? {
            '\\' => self.escape(),
            '[' if self.eat(".") => Err(unsupported("a collating element, [.x.],")),
            '[' if self.eat("=") => Err(unsupported("an equivalence class, [=x=],")),
            '[' if self.eat(":") => {
                let (name, rest) = self.rest.split_once(":]").ok_or_else(|| invalid("a [: has no :]"))?;
                self.rest = rest;
                self.class(if self.ignore_case && matches!(name, "lower" | "upper") { "alpha" } else { name }, false)
            }
            c => Ok(Atom::Char(c)),
        }
    }

    fn class(&self, name: &str, negated: bool) -> Result<Atom, String> {
        let unknown = || invalid(&format!("there is no class {}", crate::diagnostic::quote(name)));
        let mut set = classes::named(name).ok_or_else(unknown)?.clone();
        if negated {
            set.negate();
        }
        Ok(Atom::Set(set))
    }

    fn single(&self, c: char) -> ClassUnicode {
        classes::of(if self.ignore_case { classes::both_cases(c) } else { [c, c] })
    }

    fn range(&mut self, first: char, last: char) -> Result<ClassUnicode, String> {
        let mut set = ClassUnicode::new([ClassUnicodeRange::new(first, last)]);
        if self.ignore_case {
            let cased = classes::cased(first, last);
            self.charge(cased.len())?;
            set.union(&classes::of(cased.iter().copied().flat_map(classes::both_cases)));
        }
        Ok(set)
    }

    fn all_but(&self, mut set: ClassUnicode) -> ClassUnicode {
        set.union(&classes::of(self.stops_at_lines.then_some('\n')));
        set.negate();
        set
    }

    fn charge(&mut self, weight: usize) -> Result<(), String> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT { Err(TOO_LARGE.into()) } else { Ok(()) }
    }

    fn skip_comments(&mut self) {
        self.skip_space();
        while self.eat("(?#") {
            self.skip_past(')');
            self.skip_space();
        }
    }

    fn skip_space(&mut self) {
        while self.expanded {
            self.rest = self.rest.trim_start_matches(|c| classes::is("space", c));
            if !self.eat("#") {
                break;
            }
            self.skip_past('\n');
        }
    }

    fn skip_past(&mut self, end: char) {
        self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
    }

    fn digits(&mut self, radix: u32, least: usize, most: usize) -> Option<u32> {
        let count = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        let add = |number: u32, digit: char| Some(number.saturating_mul(radix).saturating_add(digit.to_digit(radix)?));
        digits.chars().try_fold(0, add).filter(|_| count >= least)
    }

    fn next(&mut self, if_none: &str) -> Result<char, String> {
        let c = self.rest.chars().next().ok_or_else(|| invalid(if_none))?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(c)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }
}

fn invalid(cause: &str) -> String {
    format!("invalid regular expression: {cause}")
}

fn unsupported(what: &str) -> String {
    format!("{what} is not supported in a filter's regular expression")
}
