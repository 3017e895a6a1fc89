//! A branch that sorts its entries by one end of their ranges, and cuts them into parts. A search skips each part whose
//! ranges all miss the event. No entry is copied.
//!
//! The number of parts and the size of each grow together, as the square root of the entries. So the tree is a few
//! levels deep in whatever order filters arrive, and a change rebuilds at most two parts. Each part chooses its own
//! axis, which indexes several dimensions.

use tidings_model::filter::reason::Key;

use crate::{
    entry::Entry,
    form::{Constraint, GREATEST, KeyRef, LEAST, borrowed, owned},
    node::{BUCKET, Node, Path, Search, room_for},
    shared::trim,
};

pub(crate) struct Ranges {
    order: Order,
    /// None is empty.
    parts: Vec<Part>,
    /// For each part, a range that holds those of its entries. They are kept apart since a search reads them all.
    hulls: Vec<(Key, Key)>,
}

#[derive(Clone, Copy)]
struct Order {
    subject: Option<u32>,
    end: End,
}

#[derive(Clone, Copy)]
pub(crate) enum End {
    Low,
    High,
}

struct Part {
    /// The least rank that belongs here. The first part also takes those below.
    from: (Key, (u32, u32)),
    size: usize,
    /// Removals since its hull was worked out.
    removals: usize,
    node: Node,
}

type Span<'a> = (KeyRef<'a>, KeyRef<'a>);

impl Ranges {
    pub fn of(subject: Option<u32>, entries: Vec<Entry>, path: &mut Path<'_>) -> Self {
        let sample = entries.iter().step_by(entries.len().div_ceil(24));
        let end = subject.map_or(End::Low, |subject| best_end(sample.map(|entry| path.constraint(entry, subject))).0);
        let count = (1..).find(|count| entries.len() <= BUCKET * count * count).unwrap_or(1);
        let (parts, hulls) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut ranges = Self { order: Order { subject, end }, parts, hulls };
        ranges.add_parts(0, entries, count, path);
        ranges
    }

    pub fn insert(&mut self, entry: Entry, path: &mut Path<'_>) {
        let span = self.order.span(&entry, path);
        let place = self.place(span, &entry);
        if self.parts[place].size >= self.part_capacity() {
            let mut entries = vec![entry];
            self.take_part(place, &mut entries);
            return self.add_parts(place, entries, 2, path);
        }
        let (low, high) = &mut self.hulls[place];
        if span.0 < borrowed(low) {
            *low = owned(span.0);
        }
        if span.1 > borrowed(high) {
            *high = owned(span.1);
        }
        self.parts[place].size += 1;
        path.ranged.push(self.order.subject);
        self.parts[place].node.insert(entry, path);
        path.ranged.pop();
    }

    /// Returns whether that leaves it empty.
    pub fn remove(&mut self, entry: Entry, path: &mut Path<'_>) -> bool {
        let mut place = self.place(self.order.span(&entry, path), &entry);
        let (capacity, part) = (self.part_capacity(), &mut self.parts[place]);
        path.ranged.push(self.order.subject);
        part.node.remove(entry, path);
        path.ranged.pop();
        part.size -= 1;
        part.removals += 1;
        // Rebuilding tightens the hull, and joins parts that have grown small.
        if part.removals > part.size {
            let mut entries = Vec::new();
            self.take_part(place, &mut entries);
            let neighbour = place.saturating_sub(1);
            if self.parts.get(neighbour).is_some_and(|part| part.size + entries.len() <= capacity / 2) {
                self.take_part(neighbour, &mut entries);
                place = neighbour;
            }
            self.add_parts(place, entries, 1, path);
            trim(&mut self.parts);
            trim(&mut self.hulls);
        }
        self.parts.is_empty()
    }

    pub fn search(&self, search: &mut Search<'_, '_>, sure: bool) {
        search.steps += self.parts.len() as u64;
        // A failure is for the entries to report: their ranges are still among what they test.
        let (subject, head) = match self.order.subject.map(|subject| (subject, search.readings.get(subject))) {
            Some((subject, Ok(Some(key)))) => (subject, key.head),
            Some((_, Ok(None))) => return,
            None | Some((_, Err(_))) => return self.parts.iter().for_each(|part| part.node.search(search, sure)),
        };
        for ((low, high), part) in self.hulls.iter().zip(&self.parts) {
            if head.wrapping_sub(low.head) > high.head - low.head {
                continue;
            }
            if (head == low.head || head == high.head)
                && let Ok(Some(key)) = search.readings.get(subject)
                && !(borrowed(low)..=borrowed(high)).contains(&borrowed(key).min(GREATEST))
            {
                continue;
            }
            part.node.search(search, sure);
        }
    }

    pub fn drain_into(self, entries: &mut Vec<Entry>) {
        self.parts.into_iter().for_each(|part| part.node.drain_into(entries));
    }

    fn part_capacity(&self) -> usize {
        BUCKET * self.parts.len()
    }

    fn place(&self, span: Span<'_>, entry: &Entry) -> usize {
        let rank = (self.order.end.of(span), entry.id());
        self.parts[1..].partition_point(|part| (borrowed(&part.from.0), part.from.1) <= rank)
    }

    fn take_part(&mut self, place: usize, entries: &mut Vec<Entry>) {
        self.hulls.remove(place);
        let part = self.parts.remove(place);
        entries.reserve(part.size);
        part.node.drain_into(entries);
    }

    /// Makes `count` parts of `entries`, which all rank between the parts on either side of `place`.
    fn add_parts(&mut self, place: usize, entries: Vec<Entry>, count: usize, path: &mut Path<'_>) {
        let end = self.order.end;
        let mut sorted: Vec<_> = entries.iter().map(|entry| (self.order.span(entry, path), entry)).collect();
        sorted.sort_unstable_by_key(|(span, entry)| (end.of(*span), entry.id()));
        path.ranged.push(self.order.subject);
        for (place, run) in (place..).zip(sorted.chunks(sorted.len().div_ceil(count).max(1))) {
            let (low, high) = hull(run.iter().map(|(span, _)| *span));
            let from = (owned(end.of(run[0].0)), run[0].1.id());
            let mut bucket = Vec::with_capacity(room_for(run.len()));
            bucket.extend(run.iter().map(|(_, entry)| **entry));
            let node = Node::of(bucket, path);
            self.hulls.insert(place, (owned(low), owned(high)));
            self.parts.insert(place, Part { from, size: run.len(), removals: 0, node });
        }
        path.ranged.pop();
    }
}

impl Order {
    fn span<'a>(self, entry: &Entry, path: &Path<'a>) -> Span<'a> {
        self.subject.map_or((LEAST, GREATEST), |subject| path.constraint(entry, subject).span())
    }
}

impl End {
    fn of(self, (low, high): Span<'_>) -> KeyRef<'_> {
        match self {
            Self::Low => low,
            Self::High => high,
        }
    }
}

/// The better end to sort `ranges` by, and how many of them a search would then skip, on average over their ends.
pub(crate) fn best_end<'a>(ranges: impl Iterator<Item = Constraint<'a>>) -> (End, f64) {
    let mut spans: Vec<_> = ranges.map(|range| range.span()).collect();
    let mut probes: Vec<_> = spans.iter().flat_map(|&(low, high)| [low, high]).collect();
    probes.retain(|&key| key != LEAST && key != GREATEST);
    probes.sort_unstable();
    let [low, high] = [End::Low, End::High].map(|end| {
        spans.sort_unstable_by_key(|&span| end.of(span));
        let skipped = spans.chunks(spans.len().div_ceil(4)).map(|run| {
            let (low, high) = hull(run.iter().copied());
            let inside = probes.partition_point(|&key| key <= high) - probes.partition_point(|&key| key < low);
            run.len() * (probes.len() - inside)
        });
        (end, skipped.sum::<usize>() as f64 / probes.len().max(1) as f64)
    });
    if high.1 > low.1 { high } else { low }
}

fn hull<'a>(spans: impl Iterator<Item = Span<'a>>) -> Span<'a> {
    spans.fold((GREATEST, LEAST), |(low, high), span| (low.min(span.0), high.max(span.1)))
}
