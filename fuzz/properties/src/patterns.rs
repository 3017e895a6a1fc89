//! Tree patterns, document templates and fragments.

use tidings_documents::{
    Document,
    pattern::{Effects, Error, Plan, Shape, State, Verdict},
    xml::{self, Tree},
};
use tidings_model::document::Definition;

use crate::{
    input::{from_windows, parts, texts},
    sample::TYPE,
};

/// Takes a pattern, a `select`, a template, and then fragments or a stored state. A verdict is final, there is one at the
/// end, and a restored instance has the same.
pub fn patterns(input: &[u8]) {
    let Some(([pattern, select, template], rest)) = texts(input) else { return };
    let [pattern, select] = [pattern, select].map(|text| Some(text).filter(|text| !text.is_empty()));
    let mut definition = Definition::new(template, "");
    (definition.pattern, definition.select) = (pattern.map(Into::into), select.map(Into::into));
    definition.for_each = Some(TYPE.name().into());
    drop(Document::new("D", &definition, std::slice::from_ref(&*TYPE)));

    let read = xml::parse(template);
    if let Some(saved) = from_windows(template) {
        assert_eq!(xml::parse(&saved).map(|tree| tree.nodes()).ok(), read.as_ref().map(Tree::nodes).ok());
    }
    let Ok(template) = read else { return };
    let streams = xml::streams(&template).len();
    let Ok(plan) = Plan::new(&template, &vec![Shape::Any; streams], pattern, select) else { return };
    drop(plan.restore(&mut State::default(), rest));
    let fragments = parts(rest).filter_map(|text| xml::parse_fragment(str::from_utf8(text).ok()?).ok());
    drop(grow(&plan, streams, &fragments.collect::<Vec<_>>()));
}

/// Deals the fragments out to the streams, and closes those.
fn grow(plan: &Plan, streams: usize, fragments: &[Tree]) -> Result<(), Error> {
    let (mut effects, open) = (Effects::default(), vec![None; streams]);
    let mut state = plan.start(&mut effects);
    let mut verdicts = vec![plan.judge(&mut state, &open, &mut effects)];
    for (fragment, stream) in fragments.iter().zip((0..streams).cycle()) {
        plan.append(&mut state, stream, fragment, &mut effects)?;
        verdicts.push(plan.judge(&mut state, &open, &mut effects));
    }
    let (mut replayed, mut loaded) = (State::default(), State::default());
    plan.restore(&mut replayed, &effects.changes).unwrap();
    plan.dump(&state, &mut |piece| plan.restore(&mut loaded, piece).unwrap());
    let [last, replayed, loaded] = [state, replayed, loaded].map(|mut state| {
        let mut effects = Effects::default();
        let verdict = plan.judge(&mut state, &vec![Some(0); streams], &mut effects);
        effects.matches.sort();
        (verdict, effects.matches)
    });
    assert_eq!((&replayed, &loaded), (&last, &last));
    assert_ne!(last.0, Verdict::Maybe);
    assert!(verdicts.iter().skip_while(|verdict| **verdict == Verdict::Maybe).all(|verdict| *verdict == last.0));
    Ok(())
}
