//! All that this broker has stored of one type. Nothing is ever taken out: a withdrawal is a later advertisement.

use std::time::Duration;

use tidings_model::{Position, SourceName, Timestamp, VersionId};
use tidings_routing::listing::Advertised;

use super::leaves::Leaves;

/// A source that has had more predicates than this for one type is no longer pruned by them.
const MAX_PREDICATES: usize = 8;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Entry {
    /// Of the type and of its subtypes, oldest first.
    pub(crate) versions: Vec<VersionId>,
    /// For each source that has had events of the type or of a subtype here, a position before the first of them.
    pub(crate) carriers: Leaves<SourceName, Position>,
    /// For those sources and the databases that offer such events here, every predicate that they have had.
    pub(crate) holdings: Leaves<SourceName, Option<Vec<String>>>,
    /// The last word on each source, withdrawals included.
    pub(super) words: Leaves<Option<SourceName>, Advertised>,
    /// Kept apart, since every publish may need it.
    current: Option<VersionId>,
}

impl Entry {
    /// The version that was advertised last, of those still advertised.
    pub(crate) fn current(&self) -> Option<VersionId> {
        self.current
    }

    /// The last word on each source, withdrawals included.
    pub(crate) fn words(&self) -> impl Iterator<Item = &Advertised> {
        self.words.iter().map(|(_, word)| word)
    }

    /// The advertisements in force.
    pub(crate) fn advertisements(&self) -> impl Iterator<Item = &Advertised> {
        self.words().filter(|word| word.version.is_some())
    }

    /// A source's advertisement, if one is in force.
    pub(crate) fn advertisement(&self, source: Option<&SourceName>) -> Option<&Advertised> {
        self.words.get(&source.cloned()).filter(|word| word.version.is_some())
    }

    /// When the last word was said.
    pub(crate) fn stamp(&self) -> Timestamp {
        self.words().map(|word| word.stamp).max().unwrap_or(Timestamp::EPOCH)
    }

    /// Whether `word` replaces what is known of its source.
    pub(crate) fn is_news(&self, word: &Advertised) -> bool {
        self.words.get(&word.source).is_none_or(|known| word > known)
    }

    /// Takes in those of `words` that are news.
    pub(crate) fn hear(&mut self, words: impl IntoIterator<Item = Advertised>) {
        for word in words {
            if self.is_news(&word) {
                self.words.insert(word.source.clone(), word);
            }
        }
        self.current = self.advertisements().max_by_key(|word| word.stamp).and_then(|word| word.version);
    }

    /// Advertises a version, or withdraws with none, later than `after` and than every word so far. Gives the word,
    /// unless it would change nothing: repeating an advertisement does not make it the newest.
    pub(crate) fn say(
        &mut self,
        source: Option<SourceName>,
        version: Option<VersionId>,
        predicate: Option<String>,
        after: Timestamp,
    ) -> Option<Advertised> {
        if self.words.get(&source).is_some_and(|known| known.version == version && known.predicate == predicate) {
            return None;
        }
        let stamp = Timestamp::now().max(self.stamp().max(after).plus(Duration::from_micros(1)));
        let word = Advertised { source, stamp, version, predicate };
        self.hear([word.clone()]);
        Some(word)
    }

    pub(super) fn hold(&mut self, source: &SourceName, predicate: Option<&str>, after: Option<Position>) {
        if let Some(after) = after.filter(|_| !self.carriers.contains_key(source)) {
            self.carriers.insert(source.clone(), after);
        }
        let mut promised = self.holdings.get(source).cloned().unwrap_or(Some(Vec::new()));
        match (promised.as_mut(), predicate) {
            (Some(kept), Some(predicate)) if kept.iter().any(|one| one == predicate) => {}
            (Some(kept), Some(predicate)) if kept.len() < MAX_PREDICATES => kept.push(predicate.into()),
            _ => promised = None,
        }
        self.holdings.insert(source.clone(), promised);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_withdrawal_outranks_an_advertisement_from_a_clock_that_is_ahead() {
        let stamp = Timestamp::now().plus(Duration::from_secs(3600));
        let ahead = Advertised { source: None, stamp, version: Some(VersionId(1)), predicate: None };
        let mut entry = Entry::default();
        entry.hear([ahead.clone()]);
        assert_eq!(entry.current(), Some(VersionId(1)));
        entry.say(None, None, None, Timestamp::EPOCH);
        entry.hear([ahead]);
        assert_eq!(entry.current(), None);
    }

    #[test]
    fn a_holding_keeps_a_few_predicates_and_then_promises_nothing() {
        let (mut entry, source) = (Entry::default(), "s".parse().unwrap());
        (0..16).for_each(|n| entry.hold(&source, Some(&format!("n = {}", n / 2)), None));
        assert_eq!(entry.holdings.get(&source).unwrap().as_ref().map(Vec::len), Some(8));
        for predicate in ["n = 8", "n = 0"] {
            entry.hold(&source, Some(predicate), None);
            assert_eq!(entry.holdings.get(&source), Some(&None));
        }
    }
}
