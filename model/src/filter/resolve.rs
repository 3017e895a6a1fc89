//! PostgreSQL's rules for types that meet: which overload a call means, what a comparison compares, and the common type
//! of a list. They are those of the chapter "Type Conversion" in its manual.

use super::{
    functions::{self, Signature},
    typing::{CHAR, Category, DOUBLE, INTERVAL, JSON, NUMERIC, REAL, TEXT, TIME, Type, VARCHAR},
};
use crate::types::Scalar;

/// An overload, with its polymorphic types made definite.
pub(super) struct Overload {
    pub signature: &'static Signature,
    pub arguments: Vec<Type>,
    pub result: Type,
}

pub(super) enum Unresolved {
    NoneFits,
    SeveralFit,
}

pub(super) fn overload(
    candidates: &[&'static Signature],
    given: &[Type],
    is_operator: bool,
) -> Result<Overload, Unresolved> {
    let exact = match *given {
        [Type::Unknown, known] | [known, Type::Unknown] if is_operator => &[known, known],
        _ => given,
    };
    if let Some(found) = candidates.iter().find(|candidate| candidate.arguments == exact) {
        return instantiate(found, given).ok_or(Unresolved::NoneFits);
    }
    let mut left: Vec<_> =
        candidates.iter().copied().filter(|candidate| instantiate(candidate, given).is_some()).collect();
    if left.is_empty() {
        return Err(Unresolved::NoneFits);
    }
    keep_best(&mut left, given, |own, wanted| own == wanted);
    keep_best(&mut left, given, |own, wanted| {
        own == wanted || (wanted.is_preferred() && wanted.category() == own.category())
    });
    keep_likeliest_for_unknowns(&mut left, given);
    let mut known = given.iter().filter(|&&own| own != Type::Unknown);
    if left.len() > 1
        && let Some(&first) = known.next()
        && known.all(|&other| other == first)
    {
        left.retain(|candidate| instantiate(candidate, &vec![first; given.len()]).is_some());
    }
    match left[..] {
        [only] => instantiate(only, given)
            .filter(|found| found.result != Type::Unknown && !found.arguments.contains(&Type::Unknown)),
        _ => None,
    }
    .ok_or(Unresolved::SeveralFit)
}

/// The types that PostgreSQL's comparison operator takes for operands of these types.
pub(super) fn comparison(left: Type, right: Type) -> Option<[Type; 2]> {
    let side = |own: Type, other: Type| {
        let (Type::Of(own_scalar), Type::Of(other_scalar)) = (own, other) else { return (own == other).then_some(own) };
        Some(match (own, other) {
            (CHAR, CHAR | VARCHAR) | (VARCHAR, CHAR) => CHAR,
            _ if own_scalar.is_text() && other_scalar.is_text() => TEXT,
            (REAL, _) if other_scalar.is_number() => REAL,
            (_, REAL | DOUBLE) | (DOUBLE, _) if own_scalar.is_number() && other_scalar.is_number() => DOUBLE,
            (NUMERIC, _) | (_, NUMERIC) if own_scalar.is_number() && other_scalar.is_number() => NUMERIC,
            (TIME, INTERVAL) | (INTERVAL, TIME) => INTERVAL,
            _ if own_scalar.is_integer() && other_scalar.is_integer() => own,
            _ if own == other || (own_scalar.has_date() && other_scalar.has_date()) => own,
            _ => return None,
        })
    };
    let (left, right) = match (left, right) {
        (Type::Unknown, Type::Unknown) => (TEXT, TEXT),
        (Type::Unknown, known) | (known, Type::Unknown) => (known, known),
        both => both,
    };
    Some([side(left, right)?, side(right, left)?]).filter(|_| left.scalar() != JSON.scalar())
}

/// The type of a list of values, which is unknown if they all are. Fails with two types that cannot meet.
pub(super) fn common(types: impl Iterator<Item = Type> + Clone) -> Result<Type, [Type; 2]> {
    let known = types.filter(|&own| own != Type::Unknown);
    let widen = |so_far: Type, next: Type| {
        let gives_way = !so_far.is_preferred() && is_implicit(so_far, next) && !is_implicit(next, so_far);
        if gives_way { next } else { so_far }
    };
    let common = known.clone().reduce(widen).unwrap_or(Type::Unknown);
    let stranger = known.into_iter().find(|&own| own.category() != common.category() || !is_implicit(own, common));
    stranger.map_or(Ok(common), |own| Err([common, own]))
}

/// Whether a value of type `from` may stand where `to` is wanted.
pub(super) fn is_implicit(from: Type, to: Type) -> bool {
    match (from, to) {
        (Type::Unknown, _) => true,
        _ if from == to => true,
        (Type::ArrayOf(from), Type::ArrayOf(to)) => is_implicit(Type::Of(from), Type::Of(to)),
        (Type::Of(from), Type::Of(to)) if from.is_text() && to.is_text() => true,
        _ => functions::cast(from, to).is_some_and(|cast| cast.implicit),
    }
}

fn declared(signature: &Signature, place: usize) -> Type {
    signature.arguments[place.min(signature.arguments.len() - 1)]
}

/// `None` if the arguments do not fit. A polymorphic type that they do not settle is unknown.
fn instantiate(signature: &'static Signature, given: &[Type]) -> Option<Overload> {
    let count = signature.arguments.len();
    if given.len() != count && !(signature.variadic && given.len() > count) {
        return None;
    }
    let (mut element, mut compatible) = (None, Vec::new());
    for (place, &own) in given.iter().enumerate() {
        match (declared(signature, place), own) {
            (_, Type::Unknown) | (Type::AnyPrinted, _) | (Type::AnyAsText, Type::Of(_)) => {}
            (Type::AnyArray, Type::ArrayOf(scalar)) => {
                if *element.get_or_insert(scalar) != scalar {
                    return None;
                }
            }
            (Type::AnyCompatible, Type::Of(scalar)) | (Type::AnyCompatibleArray, Type::ArrayOf(scalar)) => {
                compatible.push(Type::Of(scalar));
            }
            (wanted, _) if wanted.scalar().is_some() && is_implicit(own, wanted) => {}
            _ => return None,
        }
    }
    let compatible = common(compatible.into_iter()).ok()?.scalar().unwrap_or(Scalar::Text);
    let definite = |declared| match declared {
        Type::AnyArray => element.map_or(Type::Unknown, Type::ArrayOf),
        Type::AnyCompatible => Type::Of(compatible),
        Type::AnyCompatibleArray => Type::ArrayOf(compatible),
        Type::AnyAsText => TEXT,
        other => other,
    };
    let arguments = (0..given.len()).map(|place| definite(declared(signature, place))).collect();
    Some(Overload { signature, arguments, result: definite(signature.result) })
}

/// Keeps the candidates that have the most arguments of a known type for which `suits(own, wanted)` holds.
fn keep_best(candidates: &mut Vec<&Signature>, given: &[Type], suits: impl Fn(Type, Type) -> bool) {
    let score = |candidate: &Signature| {
        let suited = |&(place, &own): &(usize, &Type)| own != Type::Unknown && suits(own, declared(candidate, place));
        given.iter().enumerate().filter(suited).count()
    };
    let best = candidates.iter().map(|candidate| score(candidate)).max();
    candidates.retain(|candidate| Some(score(candidate)) == best);
}

/// Quoted text is taken for text if any candidate allows it, or else for the one category that all of them want.
fn keep_likeliest_for_unknowns(candidates: &mut Vec<&Signature>, given: &[Type]) {
    let mut kept = candidates.clone();
    for place in (0..given.len()).filter(|&place| given[place] == Type::Unknown) {
        let wanted = || candidates.iter().map(|candidate| declared(candidate, place));
        let category = match declared(candidates[0], place).category() {
            _ if wanted().any(|own| own.category() == Category::Text) => Category::Text,
            first if wanted().all(|own| own.category() == first) => first,
            _ => return,
        };
        let has_preferred = wanted().any(|own| own.category() == category && own.is_preferred());
        kept.retain(|candidate| {
            let own = declared(candidate, place);
            own.category() == category && own.is_preferred() == has_preferred
        });
    }
    if !kept.is_empty() {
        *candidates = kept;
    }
}
