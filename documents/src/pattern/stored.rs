//! The stored form of an instance's state. Changes and dumps are both lists of entries.
//!
//! An entry is a tag and its fields. Tags and numbers are LEB128, and a text is its length and its UTF-8. Gates are
//! numbered as the circuit is built, so a change to that is a change of format.
//!
//! | Tag | Fields | Meaning |
//! |---|---|---|
//! | 0 | version, number of gates | The state begins |
//! | 1 | number | A fact holds |
//! | 2 | gate, text | A side of a join has a value |
//! | 3 | gate | Its values are forgotten |
//! | 4 | id, gate, text, condition | Something waits |
//! | 5 | id | It waits no more |
//!
//! A condition is 0 or 1 and a gate that must end as false or true; 2, a gate and a text to be found among its values; or
//! 3 for "all" or 4 for "any", a count, and the parts.

use std::borrow::Cow;

use super::{
    Error, State,
    circuit::{Circuit, GateId},
    condition::Condition,
    state::Fact,
    waiting::Waiter,
};

const VERSION: usize = 1;
const PIECE_BYTES: usize = 1 << 20;
/// More than a pattern within its limits can make.
const MAX_CONDITION_DEPTH: usize = 1_500;

pub(super) enum Entry<'a> {
    Format,
    Fact(usize),
    Value(GateId, &'a str),
    Forget(GateId),
    Wait(u64, Cow<'a, Waiter>),
    Done(u64),
}

pub(super) fn dump(circuit: &Circuit, state: &State, piece: &mut dyn FnMut(&[u8])) {
    let values = state.pools.iter().flat_map(|(gate, pool)| pool.members().map(|value| Entry::Value(*gate, value)));
    let waiters = state.waiting.iter().flat_map(|waiting| waiting.iter());
    let waiters = waiters.map(|(id, waiter)| Entry::Wait(id, Cow::Borrowed(waiter)));
    let mut out = Vec::new();
    for entry in [Entry::Format].into_iter().chain(state.facts.numbers().map(Entry::Fact)).chain(values).chain(waiters)
    {
        if out.len() >= PIECE_BYTES {
            piece(&out);
            out.clear();
        }
        entry.write(circuit, &mut out);
    }
    piece(&out);
}

pub(super) fn restore(circuit: &Circuit, state: &mut State, piece: &[u8]) -> Result<(), Error> {
    let mut input = Input { circuit, rest: piece };
    while !input.rest.is_empty() {
        state.apply(circuit, input.entry()?);
    }
    Ok(())
}

impl Entry<'_> {
    pub(crate) fn write(&self, circuit: &Circuit, out: &mut Vec<u8>) {
        match self {
            Self::Format => write_numbers(&[0, VERSION, circuit.gates.len()], out),
            Self::Fact(number) => write_numbers(&[1, *number], out),
            Self::Value(gate, value) => write_text(&[2, *gate], value, out),
            Self::Forget(gate) => write_numbers(&[3, *gate], out),
            Self::Wait(id, waiter) => {
                write_text(&[4, *id as usize, waiter.target], &waiter.value, out);
                write_condition(&waiter.condition, out);
            }
            Self::Done(id) => write_numbers(&[5, *id as usize], out),
        }
    }
}

fn write_condition(condition: &Condition, out: &mut Vec<u8>) {
    match condition {
        Condition::Const(_) => unreachable!("what is decided does not wait"),
        Condition::Gate(gate, holds) => write_numbers(&[usize::from(*holds), *gate], out),
        Condition::Among(gate, value) => write_text(&[2, *gate], value, out),
        Condition::All(parts) | Condition::Any(parts) => {
            write_numbers(&[if matches!(condition, Condition::All(_)) { 3 } else { 4 }, parts.len()], out);
            parts.iter().for_each(|part| write_condition(part, out));
        }
    }
}

fn write_text(numbers: &[usize], text: &str, out: &mut Vec<u8>) {
    write_numbers(numbers, out);
    write_numbers(&[text.len()], out);
    out.extend_from_slice(text.as_bytes());
}

fn write_numbers(numbers: &[usize], out: &mut Vec<u8>) {
    for mut number in numbers.iter().copied() {
        while number >= 0x80 {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        out.push(number as u8);
    }
}

struct Input<'a> {
    circuit: &'a Circuit,
    rest: &'a [u8],
}

impl<'a> Input<'a> {
    fn entry(&mut self) -> Result<Entry<'a>, Error> {
        let gates = self.circuit.gates.len();
        Ok(match self.number()? {
            0 => match (self.number()?, self.number()?) {
                (VERSION, count) if count == gates => Entry::Format,
                (VERSION, _) => return Err(Error("the stored state is that of another pattern".into())),
                (other, _) => {
                    return Err(Error(format!(
                        "the pattern's state has format {other}, and this program reads {VERSION}"
                    )));
                }
            },
            1 => Entry::Fact(self.below(Fact::Holds(gates.max(self.circuit.streams.len())).number())?),
            2 => Entry::Value(self.below(gates)?, self.text()?),
            3 => Entry::Forget(self.below(gates)?),
            4 => {
                let (id, target, value) = (self.number()? as u64, self.below(gates)?, self.text()?.into());
                Entry::Wait(id, Cow::Owned(Waiter { target, value, condition: self.condition(0)? }))
            }
            5 => Entry::Done(self.number()? as u64),
            _ => return Err(damaged()),
        })
    }

    fn condition(&mut self, depth: usize) -> Result<Condition, Error> {
        let gates = self.circuit.gates.len();
        match self.number()? {
            tag @ (0 | 1) => Ok(Condition::Gate(self.below(gates)?, tag == 1)),
            2 => Ok(Condition::Among(self.below(gates)?, self.text()?.into())),
            tag @ (3 | 4) if depth < MAX_CONDITION_DEPTH => {
                let mut parts = Vec::new();
                for _ in 0..self.number()? {
                    parts.push(self.condition(depth + 1)?);
                }
                Ok(if tag == 3 { Condition::All(parts) } else { Condition::Any(parts) })
            }
            _ => Err(damaged()),
        }
    }

    fn text(&mut self) -> Result<&'a str, Error> {
        let length = self.number()?;
        str::from_utf8(self.rest.split_off(..length).ok_or_else(damaged)?).map_err(|_| damaged())
    }

    fn below(&mut self, end: usize) -> Result<usize, Error> {
        Some(self.number()?).filter(|&number| number < end).ok_or_else(damaged)
    }

    fn number(&mut self) -> Result<usize, Error> {
        let mut number = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let &byte = self.rest.split_off_first().ok_or_else(damaged)?;
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged())
    }
}

fn damaged() -> Error {
    Error("the pattern's stored state is damaged".into())
}
