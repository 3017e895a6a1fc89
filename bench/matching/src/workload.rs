//! The subscriptions and events, in a form from which each contender makes its own.

use clap::ValueEnum;
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Workload {
    Tenant,
    Alerts,
    Boxes,
    Mixed,
    Skewed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    Tenant,
    Status,
    Symbol,
    Region,
    Price,
    Qty,
    Lat,
    Lon,
}

pub const FIELDS: [Field; 8] =
    [Field::Tenant, Field::Status, Field::Symbol, Field::Region, Field::Price, Field::Qty, Field::Lat, Field::Lon];

/// A number for each field. A field of text has a word for each number.
pub type Event = [i32; FIELDS.len()];

/// A subscription is a conjunction of these.
#[derive(Clone, Copy)]
pub enum Test {
    Equal(Field, i32),
    NotEqual(Field, i32),
    Above(Field, i32),
    AtLeast(Field, i32),
    Between(Field, i32, i32),
    TenantOrSymbols(i32, [i32; 3]),
}

pub struct Data {
    /// All subscriptions' tests, end to end.
    tests: Vec<Test>,
    width: usize,
    pub events: Vec<Event>,
}

/// Enough that what they touch of a large index does not stay in the processor's nearer caches.
const EVENTS: usize = 100_000;

impl Data {
    pub fn new(workload: Workload, count: u32) -> Self {
        use {Field::*, Test::*};
        let mut rng = Rng::with_seed(1);
        let limits = [(count as i32 / 10).max(1), 5, 5000, 20, 100_000, 1000, 1_000_000, 1_000_000];
        // A point is then in about 10 boxes.
        let side = (1e6 * (10.0 / f64::from(count)).sqrt()) as i32;
        let mut tests = Vec::new();
        for _ in 0..count {
            let [tenant, status, symbol, region, price, qty, lat, lon] = limits.map(|limit| rng.i32(0..limit));
            match workload {
                Workload::Tenant => tests.extend([Equal(Tenant, tenant), Equal(Status, status)]),
                Workload::Alerts => tests.extend([Equal(Symbol, symbol), Above(Price, price), AtLeast(Qty, qty)]),
                Workload::Boxes => tests.extend([Between(Lat, lat, lat + side), Between(Lon, lon, lon + side)]),
                Workload::Mixed => tests.extend([
                    TenantOrSymbols(tenant, [symbol, rng.i32(0..5000), rng.i32(0..5000)]),
                    NotEqual(Region, region),
                    Between(Price, price, price + 5000),
                ]),
                Workload::Skewed => tests.extend([
                    Equal(Tenant, if rng.u8(..10) < 9 { 0 } else { tenant }),
                    Between(Price, price, price + 10),
                    AtLeast(Qty, qty),
                ]),
            }
        }
        let mut events: Vec<_> = (0..EVENTS).map(|_| limits.map(|limit| rng.i32(0..limit))).collect();
        if workload == Workload::Skewed {
            events.iter_mut().filter(|_| rng.bool()).for_each(|event| event[Tenant as usize] = 0);
        }
        Self { width: tests.len() / count as usize, tests, events }
    }

    pub fn subscriptions(&self) -> impl ExactSizeIterator<Item = &[Test]> {
        self.tests.chunks_exact(self.width)
    }

    /// The linear scan, whose answers every other contender must give.
    pub fn scan(&self, event: &Event, found: &mut Vec<u32>) {
        for (id, tests) in (0..).zip(self.subscriptions()) {
            if tests.iter().all(|test| test.holds(event)) {
                found.push(id);
            }
        }
    }
}

impl Test {
    fn holds(&self, event: &Event) -> bool {
        let of = |field: Field| event[field as usize];
        match *self {
            Self::Equal(field, value) => of(field) == value,
            Self::NotEqual(field, value) => of(field) != value,
            Self::Above(field, low) => of(field) > low,
            Self::AtLeast(field, low) => of(field) >= low,
            // One comparison, which the processor predicts well.
            Self::Between(field, low, high) => (of(field) - low) as u32 <= (high - low) as u32,
            Self::TenantOrSymbols(tenant, symbols) => {
                of(Field::Tenant) == tenant || symbols.contains(&of(Field::Symbol))
            }
        }
    }
}

/// The tests as SQL, which `a-tree` also reads if `between` is false.
pub fn text(tests: &[Test], between: bool) -> String {
    let literal = |field: Field, value| field.word(value).map_or(value.to_string(), |word| format!("'{word}'"));
    let compare = |field: Field, operator, value| format!("{} {operator} {}", field.name(), literal(field, value));
    let terms = tests.iter().map(|test| match *test {
        Test::Equal(field, value) => compare(field, "=", value),
        Test::NotEqual(field, value) => compare(field, "<>", value),
        Test::Above(field, low) => compare(field, ">", low),
        Test::AtLeast(field, low) => compare(field, ">=", low),
        Test::Between(field, low, high) if between => format!("{} between {low} and {high}", field.name()),
        Test::Between(field, low, high) => format!("{} and {}", compare(field, ">=", low), compare(field, "<=", high)),
        Test::TenantOrSymbols(tenant, symbols) => {
            let symbols = symbols.map(|symbol| literal(Field::Symbol, symbol)).join(", ");
            format!("({} or symbol in ({symbols}))", compare(Field::Tenant, "=", tenant))
        }
    });
    terms.collect::<Vec<_>>().join(" and ")
}

impl Field {
    pub fn name(self) -> &'static str {
        ["tenant", "status", "symbol", "region", "price", "qty", "lat", "lon"][self as usize]
    }

    /// `None` for a field of numbers.
    pub fn word(self, value: i32) -> Option<String> {
        match self {
            Self::Status => Some(["new", "paid", "packed", "shipped", "cancelled"][value as usize].into()),
            Self::Symbol => Some(format!("S{value:04}")),
            Self::Region => Some(format!("r{value}")),
            _ => None,
        }
    }

    pub fn json(self, value: i32) -> String {
        self.word(value).map_or(value.to_string(), |word| format!("\"{word}\""))
    }
}

/// An object with a member for each field.
pub fn json(event: &Event, name: fn(Field) -> &'static str) -> String {
    let members = FIELDS.map(|field| format!("\"{}\":{}", name(field), field.json(event[field as usize])));
    format!("{{{}}}", members.join(","))
}
