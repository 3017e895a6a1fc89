//! Queries, from their text to their results and their stored state.

use serde::de::IgnoredAny;
use tidings_metadata::Graph;
use tidings_model::{
    EventRef,
    filter::{Filter, Row},
};
use tidings_views::{Chooser, Error, Machine, Output, Query, Settings, Survey, View, dataflow};

use crate::{
    input::texts,
    sample::{ROWS, TYPE, at, event},
};

/// Takes a query and a stored state. Results are JSON, and a view that is restored goes on as if it had not stopped.
pub fn queries(input: &[u8]) {
    if let Some(([text], stored)) = texts(input) {
        drop(query(text, stored));
    }
}

fn query(text: &str, stored: &[u8]) -> Result<(), Error> {
    let query = Query::parse(text)?;
    assert!(!dataflow::operators(&query).is_empty());
    let (types, settings) = (vec![TYPE.clone(); query.types().len()], Settings::default());
    if query.chooses() {
        let choice = Survey::new(&query, &types, Graph::default())?.choose(&[], at(0))?;
        return Chooser::new("V", &query, &types, &choice, settings).map(drop);
    }
    let new = || View::new("V", &query, &types, settings);
    if !stored.is_empty() {
        return new()?.restore(stored);
    }
    let mut view = new()?;
    start(&mut view).unwrap();
    run(&mut view, 0)?;

    let (mut replayed, mut loaded, mut changes) = (new()?, new()?, Vec::new());
    view.take_changes(&mut changes);
    if !changes.is_empty() {
        replayed.restore(&changes).unwrap();
    }
    view.dump(&mut |piece| loaded.restore(piece).unwrap());
    let expected = run(&mut view, 60)?;
    for mut restored in [replayed, loaded] {
        start(&mut restored).unwrap();
        assert_eq!(run(&mut restored, 60).unwrap(), expected);
    }
    Ok(())
}

fn start(view: &mut View) -> Result<(), Error> {
    view.restored()?;
    (0..view.inputs().len() as u64).for_each(|input| view.caught_up(input));
    Ok(())
}

/// Gives each input the events that its filter selects, a second apart, and ends the step. The results are sorted.
fn run(view: &mut View, from_second: i64) -> Result<Vec<String>, Error> {
    let mut results = Vec::new();
    let mut keep = |Output { data, effect, .. }: Output<'_>| {
        let data = str::from_utf8(data).unwrap();
        serde_json::from_str::<IgnoredAny>(data).expect(data);
        results.push(format!("{effect:?} {data}"));
    };
    for input in view.inputs().to_vec() {
        let filter = input.filter.map(|text| Filter::parse(&text).and_then(|filter| filter.bind(&TYPE)).expect(&text));
        for (data, second) in ROWS.iter().zip(from_second..) {
            let event = EventRef { time: at(second), ..event(&TYPE, data) };
            if filter.as_ref().is_none_or(|filter| filter.matches(&Row::new(event)).unwrap_or(false)) {
                view.event(input.id, &event, &mut keep)?;
            }
        }
    }
    view.step(at(from_second + 10), &mut keep)?;
    results.sort();
    Ok(results)
}
