//! PostgreSQL's regular expressions, matched by a lazily built automaton in time linear in the text.
//!
//! The library's idea of a word differs from PostgreSQL's outside ASCII. So for a pattern that looks for the edges of
//! words, each character of the text is put between two ASCII marks that tell its kind, and the library sees only those.

mod classes;
mod parse;

use std::sync::{Mutex, PoisonError};

use regex_automata::{
    Anchored, Input,
    hybrid::dfa::{Cache, DFA},
    nfa::thompson::{self, WhichCaptures},
};
use regex_syntax::hir::{Dot, Hir, HirKind, Repetition};

use super::work::Work;
use crate::value::Cause;

const MAX_PATTERN_BYTES: usize = 32 << 10;
/// The states that are kept from one text to the next take at most this, and less for a small pattern.
const MAX_CACHE_BYTES: usize = 1 << 20;
/// The states that one text may cause to be built, which bounds the work for it.
const MAX_BUILT_BYTES: usize = 64 << 20;
const STEPS_A_BUILT_BYTE: usize = 3;

const TOO_LARGE: &str = "the regular expression is too large; use fewer or smaller repetitions";

#[derive(Debug)]
pub(super) struct Regex {
    automaton: DFA,
    cache: Mutex<Cache>,
    marked: bool,
    size: usize,
}

impl Regex {
    pub(crate) fn new(pattern: &str, ignore_case: bool, max_bytes: usize) -> Result<Self, String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("a regular expression may have at most {} KiB", MAX_PATTERN_BYTES >> 10));
        }
        let (mut hir, ranges) = parse::parse(pattern, ignore_case)?;
        let marked = hir.properties().look_set().contains_word();
        if marked {
            let skipped = Box::new(between_marks(Hir::dot(Dot::AnyChar)));
            let start = Hir::repetition(Repetition { min: 0, max: None, greedy: false, sub: skipped });
            hir = Hir::concat(vec![start, with_marks(&hir)]);
        }
        let limits = thompson::Config::new().which_captures(WhichCaptures::None).nfa_size_limit(Some(max_bytes));
        let states = thompson::Compiler::new().configure(limits).build_from_hir(&hir).map_err(|_| TOO_LARGE)?;
        // Reading a pattern can be much work even if little of it is left, so that counts as size too.
        let size = size_of::<Self>() + states.memory_usage().max(ranges * 16);
        let capacity = (size * 8).min(MAX_CACHE_BYTES);
        let limits = (DFA::config().cache_capacity(capacity).skip_cache_capacity_check(true))
            .minimum_cache_clear_count(Some(MAX_BUILT_BYTES / capacity.max(size)));
        let automaton = DFA::builder().configure(limits).build_from_nfa(states).map_err(|_| TOO_LARGE)?;
        Ok(Self { cache: Mutex::new(automaton.create_cache()), automaton, marked, size })
    }

    /// The bytes that the compiled pattern takes.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn matches(&self, text: &str, work: &Work) -> Result<bool, Cause> {
        let marked: String;
        let input = if self.marked {
            marked = text.chars().map(|c| (mark(c), c)).flat_map(|(mark, c)| [mark, c, mark]).collect();
            Input::new(&marked).anchored(Anchored::Yes)
        } else {
            Input::new(text)
        };
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let found = self.automaton.try_search_fwd(&mut cache, &input.earliest(true));
        let built_bytes =
            cache.clear_count() * cache.memory_usage().max(self.automaton.get_config().get_cache_capacity());
        if cache.clear_count() > 0 {
            cache.reset(&self.automaton);
        }
        let paid = work.spend(built_bytes * STEPS_A_BUILT_BYTE);
        let found = found.map_err(|_| "the regular expression is too complex for a text this long")?;
        paid.map(|()| found.is_some())
    }
}

fn mark(c: char) -> char {
    match c {
        _ if c.is_ascii() => c,
        _ if classes::is("word", c) => 'w',
        _ => ' ',
    }
}

fn between_marks(character: Hir) -> Hir {
    let any_mark = || Hir::class(regex_syntax::hir::Class::Unicode(classes::of('\0'..='\x7f')));
    Hir::concat(vec![any_mark(), character, any_mark()])
}

fn with_marks(hir: &Hir) -> Hir {
    match hir.kind() {
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            Hir::literal(text.chars().flat_map(|c| [mark(c), c, mark(c)]).collect::<String>().into_bytes())
        }
        HirKind::Class(_) => between_marks(hir.clone()),
        HirKind::Repetition(repetition) => Hir::repetition(repetition.with(with_marks(&repetition.sub))),
        HirKind::Concat(parts) => Hir::concat(parts.iter().map(with_marks).collect()),
        HirKind::Alternation(branches) => Hir::alternation(branches.iter().map(with_marks).collect()),
        HirKind::Empty | HirKind::Look(_) | HirKind::Capture(_) => hir.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::functions::pattern::MAX_COMPILED_BYTES;

    #[test]
    fn what_needs_backtracking_is_refused_by_name() {
        for (pattern, name) in [(r"(a)\1", "back reference"), ("a(?=b)", "lookahead"), ("(?<!a)b", "lookbehind")] {
            assert!(Regex::new(pattern, false, MAX_COMPILED_BYTES).unwrap_err().contains(name), "{pattern}");
        }
    }

    #[test]
    fn patterns_that_explode_are_refused() {
        for pattern in ["(((a{255}){255}){255}){255}".into(), "(".repeat(30_000), r"\w".repeat(16_000)] {
            assert!(Regex::new(&pattern, false, MAX_COMPILED_BYTES).is_err());
        }
    }

    #[test]
    fn nested_repetition_does_not_backtrack() {
        assert_eq!(
            Regex::new("^(a+)+$", false, MAX_COMPILED_BYTES)
                .unwrap()
                .matches(&("a".repeat(100_000) + "b"), &Work::default()),
            Ok(false)
        );
    }

    #[test]
    fn a_text_that_needs_more_states_than_are_kept_is_still_matched() {
        let mut rng = fastrand::Rng::with_seed(1);
        let text: String = (0..20_000).map(|_| if rng.bool() { 'a' } else { 'b' }).collect();
        let regex = Regex::new("a.{20}c", false, MAX_COMPILED_BYTES).unwrap();
        assert_eq!(regex.matches(&text, &Work::default()), Ok(false));
        assert_eq!(regex.matches(&format!("{text}a{}c", "b".repeat(20)), &Work::default()), Ok(true));
    }

    #[test]
    fn a_long_run_of_word_characters_fits() {
        assert_eq!(
            Regex::new(r"^\w{1,255}$", false, MAX_COMPILED_BYTES).unwrap().matches(&"é".repeat(255), &Work::default()),
            Ok(true)
        );
    }
}
