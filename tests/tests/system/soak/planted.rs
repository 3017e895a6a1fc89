//! The checker finds what is planted.

use super::checker::{Event, Item, Range, Row, Truth, Verdict, Written, Wrong, same_rows, told};

/// Six rows of two accounts, in batches of two.
fn sound() -> (Written, Vec<Item>) {
    let row =
        |id: i64| Row { id, batch: (id + 1) / 2, account: id % 2, version: id, amount: 10 * id, note: "n".into() };
    let event = |id: i64| {
        let (source, incarnation, sequence) = ("s".into(), "i".into(), format!("{id:020}"));
        Item::Event(Event { id: format!("e{id}"), source, incarnation, sequence, data: row(id) })
    };
    let committed = [("s".to_string(), (1..=6).map(row).collect())].into();
    (Written { committed, ..Written::default() }, (1..=6).map(event).collect())
}

fn event(item: &mut Item) -> &mut Event {
    let Item::Event(event) = item else { panic!("{item:?}") };
    event
}

fn wrong<T>(verdict: Verdict<T>) -> Option<Wrong> {
    verdict.err().map(|(wrong, _)| wrong)
}

/// What is found wrong with the planted items as the witness, as a stream and as a queue.
fn found(plant: impl Fn(&mut Vec<Item>)) -> [Option<Wrong>; 3] {
    let (written, witness) = sound();
    let (truth, mut items) = (Truth::new(&written, &witness).unwrap(), witness.clone());
    plant(&mut items);
    [
        wrong(Truth::new(&written, &items)),
        wrong(truth.stream(&items, |_| true, &[])),
        wrong(truth.queue(&items, |_| true)),
    ]
}

#[test]
fn what_is_sound_passes() {
    assert_eq!(found(|_| {}), [None; 3]);
}

#[test]
fn a_loss_is_found_wherever_it_is() {
    (0..6).for_each(|place| assert_eq!(found(|items| drop(items.remove(place))), [Some(Wrong::Lost); 3]));
}

#[test]
fn a_repeat_is_found_except_in_a_queue() {
    let repeated = Some(Wrong::Repeated);
    assert_eq!(found(|items| items.insert(4, items[3].clone())), [repeated, repeated, None]);
}

#[test]
fn a_reordering_is_found() {
    assert_eq!(found(|items| items.swap(1, 3)), [Some(Wrong::Reordered); 3]);
    // The positions rise, but the rows are not in the order of their commits.
    let renumbered = found(|items| {
        items.rotate_left(2);
        items.iter_mut().zip(1..).for_each(|(item, number)| event(item).sequence = format!("{number:020}"));
    });
    assert_eq!(renumbered[0], Some(Wrong::Reordered));
}

#[test]
fn a_changed_value_or_id_and_a_row_that_was_rolled_back_are_found() {
    assert_eq!(found(|items| event(&mut items[2]).data.amount ^= 1), [Some(Wrong::Changed); 3]);
    assert_eq!(found(|items| event(&mut items[2]).id.push('x'))[1..], [Some(Wrong::Changed); 2]);
    assert_eq!(found(|items| event(&mut items[5]).data.id = 7), [Some(Wrong::Unwanted); 3]);
}

#[test]
fn a_killed_reader_may_go_back_but_not_ahead() {
    assert_eq!(found(|items| items.extend([Item::Killed, items[4].clone(), items[5].clone()]))[1], None);
    assert_eq!(found(|items| items[2] = Item::Killed)[1], Some(Wrong::Lost));
}

#[test]
fn an_unanswered_publish_may_be_missing_but_not_in_part() {
    let (mut written, witness) = sound();
    written.doubtful.insert("s".into(), written.committed.get_mut("s").unwrap().split_off(4));
    assert_eq!([4, 5, 6].map(|end| wrong(Truth::new(&written, &witness[..end]))), [None, Some(Wrong::Lost), None]);
}

#[test]
fn a_gap_needs_both_a_notice_and_a_flipped_bit() {
    let (written, witness) = sound();
    let (truth, range) =
        (Truth::new(&written, &witness).unwrap(), |last| Range { incarnation: "i".into(), first: 3, last });
    let silent = [&witness[..2], &witness[4..]].concat();
    let noticed = [&witness[..2], &[Item::Damaged(range(4))], &witness[4..]].concat();
    assert_eq!(wrong(truth.stream(&noticed, |_| true, &[range(4)])), None);
    assert_eq!(wrong(truth.stream(&noticed, |_| true, &[range(3)])), Some(Wrong::Misreported));
    assert_eq!(wrong(truth.stream(&silent, |_| true, &[range(4)])), Some(Wrong::Lost));
    assert_eq!([&noticed, &witness].map(|items| wrong(told(items, &range(4)))), [None, Some(Wrong::Misreported)]);
}

#[test]
fn a_stale_state_and_a_wrong_view_are_found() {
    let (written, witness) = sound();
    let truth = Truth::new(&written, &witness).unwrap();
    assert_eq!([4..6, 3..5].map(|range| wrong(truth.latest(&witness[range]))), [None, Some(Wrong::Lost)]);
    let rows = |text: &str| text.split(' ').map(String::from).collect();
    assert_eq!(
        ["b a", "a", "a a b", "a c"].map(|view| same_rows(rows(view), rows("a b")).is_ok()),
        [true, false, false, false]
    );
}
