//! Looks for outcomes of the subjects that satisfy a formula, within a fixed number of steps.
//!
//! What must hold narrows each subject's outcomes. That settles some alternatives, which may narrow them further, and
//! only when nothing more follows is an alternative tried. Conjunctions, and one against the negation of another, need
//! no trying beyond one level.

use std::rc::Rc;

use super::{
    formula::{Formula, Subjects},
    set::Set,
};

/// A few milliseconds.
const MAX_STEPS: usize = 200_000;

/// `false` is certain.
pub(super) fn may_hold(formula: &Formula<'_>, subjects: &Subjects<'_>) -> bool {
    let outcomes = subjects.outcomes().into_iter().map(Rc::new).collect();
    let mut search = Search { steps_left: MAX_STEPS };
    let mut untried = vec![(Rc::new(Case { outcomes, open: Vec::new() }), formula)];
    while let Some((case, required)) = untried.pop() {
        let mut case = match search.narrow(&case, required) {
            Ok(case) => case,
            Err(Stop::Contradiction) => continue,
            Err(Stop::OutOfSteps) => return true,
        };
        let Some(fewest) = (0..case.open.len()).min_by_key(|&at| case.open[at].len()) else { return true };
        let alternatives = case.open.swap_remove(fewest);
        let case = Rc::new(case);
        untried.extend(alternatives.into_iter().map(|alternative| (case.clone(), alternative)));
    }
    false
}

struct Search {
    steps_left: usize,
}

#[derive(Clone)]
struct Case<'a> {
    /// For each subject, those that are still possible.
    outcomes: Vec<Rc<Set<'a>>>,
    /// Of each of these lists, one must hold.
    open: Vec<Vec<&'a Formula<'a>>>,
}

enum Stop {
    Contradiction,
    OutOfSteps,
}

impl Search {
    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps_left = self.steps_left.checked_sub(steps + 1).ok_or(Stop::OutOfSteps)?;
        Ok(())
    }

    /// `case` with all that follows from `required`.
    fn narrow<'a>(&mut self, case: &Case<'a>, required: &'a Formula<'a>) -> Result<Case<'a>, Stop> {
        self.spend(case.outcomes.len() / 8)?;
        let (mut case, mut required) = (case.clone(), vec![required]);
        while !required.is_empty() {
            while let Some(formula) = required.pop() {
                match formula {
                    Formula::All(parts) => required.extend(parts),
                    Formula::Any(parts) => case.open.push(parts.iter().collect()),
                    Formula::Test(subject, passing) => {
                        let left = self.intersection(&case.outcomes[*subject], passing)?;
                        if left.size() == 0 {
                            return Err(Stop::Contradiction);
                        }
                        case.outcomes[*subject] = Rc::new(left);
                    }
                }
            }
            for alternatives in std::mem::take(&mut case.open) {
                match self.undecided(alternatives, &case.outcomes)? {
                    None => {}
                    Some(left) if left.is_empty() => return Err(Stop::Contradiction),
                    Some(left) if left.len() == 1 => required.push(left[0]),
                    Some(left) => case.open.push(left),
                }
            }
        }
        Ok(case)
    }

    /// The alternatives that may still hold. `None` if one is sure to.
    fn undecided<'a>(
        &mut self,
        alternatives: Vec<&'a Formula<'a>>,
        outcomes: &[Rc<Set<'a>>],
    ) -> Result<Option<Vec<&'a Formula<'a>>>, Stop> {
        let mut left = Vec::new();
        for alternative in alternatives {
            match self.verdict(alternative, outcomes)? {
                Some(true) => return Ok(None),
                Some(false) => {}
                None => left.push(alternative),
            }
        }
        Ok(Some(left))
    }

    /// Whether `formula` holds, if that is the same for all the outcomes still possible.
    fn verdict<'a>(&mut self, formula: &Formula<'a>, outcomes: &[Rc<Set<'a>>]) -> Result<Option<bool>, Stop> {
        let (parts, decisive) = match formula {
            Formula::All(parts) => (parts, false),
            Formula::Any(parts) => (parts, true),
            Formula::Test(subject, passing) => {
                let left = self.intersection(&outcomes[*subject], passing)?;
                return Ok(if left.size() == 0 { Some(false) } else { (left == *outcomes[*subject]).then_some(true) });
            }
        };
        self.spend(0)?;
        let mut verdict = Some(!decisive);
        for part in parts {
            match self.verdict(part, outcomes)? {
                Some(truth) if truth == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => verdict = None,
            }
        }
        Ok(verdict)
    }

    fn intersection<'a>(&mut self, first: &Set<'a>, second: &Set<'a>) -> Result<Set<'a>, Stop> {
        let both = first.intersection(second);
        self.spend(first.size().min(second.size()) + both.size() / 8)?;
        Ok(both)
    }
}
