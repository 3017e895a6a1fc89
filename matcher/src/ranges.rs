//! A branch that sorts its entries by one end of their ranges, and cuts them into parts. A search skips each part whose
//! ranges all miss the event. No entry is copied.
//!
//! At first each part is one bucket. Past [`FLAT`] parts, their number and size grow together, as the square root of the
//! entries. So the tree is a few levels deep in whatever order filters arrive, and a change rebuilds at most two parts.
//! Each part chooses its own axis, which indexes several dimensions.

use tidings_model::filter::reason::Key;

use crate::{
    entry::Entry,
    key::{GREATEST, KeyRef, LEAST, Span, borrowed, owned},
    node::{BUCKET, Node, Path, Search, room_for},
    shared::trim,
};

/// Reading the outlines of this many parts costs less than the cache misses of one more level.
const FLAT: usize = 2 * BUCKET;

pub(crate) struct Ranges {
    order: Order,
    /// None is empty.
    parts: Vec<Part>,
    /// One for each part. They are kept apart, and small, since a search reads them all.
    outlines: Vec<Outline>,
}

/// The heads of a part's `from` and `hull`, which decide unless they tie.
struct Outline {
    from: u64,
    low: u64,
    high: u64,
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
    /// A range that holds those of its entries.
    hull: (Key, Key),
    size: usize,
    /// Removals since its hull was worked out.
    removals: usize,
    node: Node,
}

impl Ranges {
    pub(crate) fn of(subject: Option<u32>, entries: Vec<Entry>, path: &mut Path<'_>) -> Self {
        let sample = entries.iter().step_by(entries.len().div_ceil(24));
        let end = subject.map_or(End::Low, |subject| best_end(sample.map(|entry| entry.span(subject, path))).0);
        let count = (1..).find(|&count| entries.len() <= count * part_capacity(count) * 3 / 4).unwrap_or(1);
        let (parts, outlines) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut ranges = Self { order: Order { subject, end }, parts, outlines };
        ranges.add_parts(0, entries, count, path);
        ranges
    }

    pub(crate) fn insert(&mut self, entry: Entry, path: &mut Path<'_>) {
        let span = self.order.span(&entry, path);
        let place = self.place(span, &entry);
        if self.parts[place].size >= part_capacity(self.parts.len()) {
            let mut entries = vec![entry];
            self.take_part(place, &mut entries);
            return self.add_parts(place, entries, 2, path);
        }
        let ((low, high), outline) = (&mut self.parts[place].hull, &mut self.outlines[place]);
        if span.0 < borrowed(low) {
            (*low, outline.low) = (owned(span.0), span.0.head);
        }
        if span.1 > borrowed(high) {
            (*high, outline.high) = (owned(span.1), span.1.head);
        }
        self.parts[place].size += 1;
        path.ranged.push(self.order.subject);
        self.parts[place].node.insert(entry, path);
        path.ranged.pop();
    }

    /// Returns whether that leaves it empty.
    pub(crate) fn remove(&mut self, entry: Entry, path: &mut Path<'_>) -> bool {
        let mut place = self.place(self.order.span(&entry, path), &entry);
        let (capacity, part) = (part_capacity(self.parts.len()), &mut self.parts[place]);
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
            trim(&mut self.outlines);
        }
        self.parts.is_empty()
    }

    pub(crate) fn search(&self, search: &mut Search<'_, '_>, sure: bool) {
        search.steps += self.parts.len() as u64;
        // A failure is for the entries to report: their ranges are still among what they test.
        let (subject, head) = match self.order.subject.map(|subject| (subject, search.readings.get(subject))) {
            Some((subject, Ok(Some(key)))) => (subject, key.head),
            Some((_, Ok(None))) => return,
            None | Some((_, Err(_))) => return self.parts.iter().for_each(|part| part.node.search(search, sure)),
        };
        for (outline, part) in self.outlines.iter().zip(&self.parts) {
            if head.wrapping_sub(outline.low) > outline.high - outline.low {
                continue;
            }
            if (head == outline.low || head == outline.high)
                && let Ok(Some(key)) = search.readings.get(subject)
                && !(borrowed(&part.hull.0)..=borrowed(&part.hull.1)).contains(&borrowed(key).min(GREATEST))
            {
                continue;
            }
            part.node.search(search, sure);
        }
    }

    pub(crate) fn drain_into(self, entries: &mut Vec<Entry>) {
        self.parts.into_iter().for_each(|part| part.node.drain_into(entries));
    }

    fn place(&self, span: Span<'_>, entry: &Entry) -> usize {
        let rank = (self.order.end.of(span), entry.id());
        let end = self.outlines[1..].partition_point(|outline| outline.from <= rank.0.head);
        if end == 0 || self.outlines[end].from < rank.0.head {
            return end;
        }
        self.parts[1..=end].partition_point(|part| (borrowed(&part.from.0), part.from.1) <= rank)
    }

    fn take_part(&mut self, place: usize, entries: &mut Vec<Entry>) {
        self.outlines.remove(place);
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
            self.outlines.insert(place, Outline { from: from.0.head, low: low.head, high: high.head });
            self.parts
                .insert(place, Part { from, hull: (owned(low), owned(high)), size: run.len(), removals: 0, node });
        }
        path.ranged.pop();
    }
}

impl Order {
    fn span<'a>(self, entry: &Entry, path: &Path<'a>) -> Span<'a> {
        self.subject.map_or((LEAST, GREATEST), |subject| entry.span(subject, path))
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
pub(crate) fn best_end<'a>(ranges: impl Iterator<Item = Span<'a>>) -> (End, f64) {
    let mut spans: Vec<_> = ranges.collect();
    let mut probes: Vec<_> = spans.iter().flat_map(|&(low, high)| [low, high]).collect();
    probes.retain(|&key| key != LEAST && key != GREATEST);
    probes.sort_unstable();
    let [low, high] = [End::Low, End::High].map(|end| {
        spans.sort_unstable_by_key(|&span| end.of(span));
        let skipped = spans.chunks(spans.len().div_ceil(8)).map(|run| {
            let (low, high) = hull(run.iter().copied());
            let inside = probes.partition_point(|&key| key <= high) - probes.partition_point(|&key| key < low);
            run.len() * (probes.len() - inside)
        });
        (end, skipped.sum::<usize>() as f64 / probes.len().max(1) as f64)
    });
    if high.1 > low.1 { high } else { low }
}

/// The most entries in a part of a branch that has this many parts.
fn part_capacity(parts: usize) -> usize {
    BUCKET * (1 + parts.saturating_sub(FLAT))
}

fn hull<'a>(spans: impl Iterator<Item = Span<'a>>) -> Span<'a> {
    spans.fold((GREATEST, LEAST), |(low, high), span| (low.min(span.0), high.max(span.1)))
}
