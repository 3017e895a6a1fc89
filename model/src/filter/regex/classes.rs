//! Sets of characters, as the `C.UTF-8` locale of the GNU C library defines them.

use std::sync::{LazyLock, OnceLock};

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use crate::filter::case;

const NAMED: [(&str, &str); 14] = [
    ("alnum", r"[\p{Alphabetic}\p{Nd}]"),
    ("alpha", r"[\p{Alphabetic}\p{Nd}--0-9]"),
    ("ascii", r"[\x00-\x7f]"),
    ("blank", r"[ \t]"),
    ("cntrl", r"\p{Cc}"),
    ("digit", "[0-9]"),
    ("graph", r"[[^\p{Cn}\p{Cc}\p{Z}]\xa0\u2007\u202f]"),
    ("lower", r"[\p{Lowercase}\u01c5\u01c8\u01cb\u01f2]"),
    ("print", r"[^\p{Cn}\p{Cc}\p{Zl}\p{Zp}]"),
    ("punct", r"[[^\p{Cn}\p{Cc}\p{Z}\p{Alphabetic}\p{Nd}]\xa0\u2007\u202f]"),
    ("space", r"[\t-\r\p{Z}--\xa0\u2007\u202f]"),
    ("upper", r"[\p{Uppercase}\p{Lt}]"),
    ("word", r"[\p{Alphabetic}\p{Nd}_]"),
    ("xdigit", "[0-9A-Fa-f]"),
];

/// The class that `[:name:]` stands for.
pub(super) fn named(name: &str) -> Option<&'static ClassUnicode> {
    static BUILT: [OnceLock<ClassUnicode>; NAMED.len()] = [const { OnceLock::new() }; NAMED.len()];
    let place = NAMED.iter().position(|(known, _)| *known == name)?;
    Some(BUILT[place].get_or_init(|| build(NAMED[place].1)))
}

/// Whether `c` is in the class called `name`.
pub(super) fn is(name: &str, c: char) -> bool {
    let ranges = named(name).map_or(&[][..], ClassUnicode::ranges);
    ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
}

pub(super) fn of(chars: impl IntoIterator<Item = char>) -> ClassUnicode {
    ClassUnicode::new(chars.into_iter().map(|c| ClassUnicodeRange::new(c, c)))
}

/// The characters from `first` to `last` that have another case.
pub(super) fn cased(first: char, last: char) -> &'static [char] {
    static CASED: LazyLock<Vec<char>> = LazyLock::new(|| {
        build(r"\p{Changes_When_Casemapped}").iter().flat_map(|range| range.start()..=range.end()).collect()
    });
    &CASED[CASED.partition_point(|&c| c < first)..CASED.partition_point(|&c| c <= last)]
}

pub(super) fn both_cases(c: char) -> [char; 2] {
    [case::lower(c), case::upper(c)]
}

fn build(definition: &str) -> ClassUnicode {
    match regex_syntax::parse(definition).map(|hir| hir.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class,
        _ => unreachable!("{definition} is a class"),
    }
}
