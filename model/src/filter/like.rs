//! `LIKE` in time linear in the text. The pieces between `%` signs each match a fixed number of characters, so taking
//! the earliest match of each in turn is always right, and nothing backtracks.

use std::collections::BTreeMap;

/// A piece with `_` that is searched for keeps one bit for each of its characters.
const MAX_SEARCHED_CHARS: usize = u128::BITS as usize;

/// Characters to match, with `None` for `_`.
type Piece = Vec<Option<char>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    start: Piece,
    middle: Vec<Search>,
    /// `None` if the pattern has no `%`.
    end: Option<Piece>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Search {
    Text(String),
    /// The shift-and method: bit `n` of a character's mask says that the piece accepts it in place `n`.
    Masks {
        of_char: BTreeMap<char, u128>,
        of_any: u128,
        last: u128,
    },
}

/// What may follow the characters with which a pattern starts.
pub(super) enum Rest {
    Nothing,
    Anything,
    Pattern,
}

impl Pattern {
    pub(crate) fn new(pattern: &str) -> Result<Self, String> {
        let (mut pieces, mut piece) = (Vec::new(), Piece::new());
        let mut chars = pattern.chars();
        while let Some(c) = chars.next() {
            match c {
                '\\' => piece.push(Some(chars.next().ok_or("a LIKE pattern cannot end with its escape character")?)),
                '%' => pieces.push(std::mem::take(&mut piece)),
                '_' => piece.push(None),
                _ => piece.push(Some(c)),
            }
        }
        let mut pieces = pieces.into_iter();
        let Some(start) = pieces.next() else { return Ok(Self { start: piece, middle: Vec::new(), end: None }) };
        let middle = pieces.filter(|piece| !piece.is_empty()).map(Search::new).collect::<Result<_, _>>()?;
        Ok(Self { start, middle, end: Some(piece) })
    }

    /// The text with which every match starts.
    pub(crate) fn prefix(&self) -> (String, Rest) {
        let rest = match &self.end {
            _ if self.start.contains(&None) => Rest::Pattern,
            None => Rest::Nothing,
            Some(end) if end.is_empty() && self.middle.is_empty() => Rest::Anything,
            Some(_) => Rest::Pattern,
        };
        (self.start.iter().map_while(|&wanted| wanted).collect(), rest)
    }

    pub(crate) fn matches(&self, text: &str) -> bool {
        let accepts =
            |wanted: &Option<char>, found: Option<char>| found.is_some() && (wanted.is_none() || *wanted == found);
        let mut chars = text.chars();
        if !self.start.iter().all(|wanted| accepts(wanted, chars.next())) {
            return false;
        }
        let Some(end) = &self.end else { return chars.next().is_none() };
        end.iter().rev().all(|wanted| accepts(wanted, chars.next_back()))
            && self.middle.iter().try_fold(chars.as_str(), |rest, search| search.skip(rest)).is_some()
    }
}

impl Search {
    fn new(piece: Piece) -> Result<Self, String> {
        if let Some(text) = piece.iter().copied().collect() {
            return Ok(Self::Text(text));
        }
        if piece.len() > MAX_SEARCHED_CHARS {
            return Err(format!(
                "between two % signs, a pattern with _ may have at most {MAX_SEARCHED_CHARS} characters"
            ));
        }
        let (mut of_char, mut of_any) = (BTreeMap::new(), 0);
        for (place, wanted) in piece.iter().enumerate() {
            *wanted.map_or(&mut of_any, |c| of_char.entry(c).or_default()) |= 1 << place;
        }
        Ok(Self::Masks { of_char, of_any, last: 1 << (piece.len() - 1) })
    }

    /// What follows the earliest match in `text`.
    fn skip<'t>(&self, text: &'t str) -> Option<&'t str> {
        match self {
            Self::Text(wanted) => text.split_once(wanted.as_str()).map(|(_, rest)| rest),
            Self::Masks { of_char, of_any, last } => {
                let (mut chars, mut matched) = (text.chars(), 0_u128);
                while matched & last == 0 {
                    matched = (matched << 1 | 1) & (of_any | of_char.get(&chars.next()?).unwrap_or(&0));
                }
                Some(chars.as_str())
            }
        }
    }
}
