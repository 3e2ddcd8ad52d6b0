use super::repeats::{BURST, INTERVAL, PATCH_RETRY};
use super::*;
use crate::api::{Family, Key};

const START: Duration = Duration::ZERO;

fn notice(namespace: &str, name: impl ToString, warning: bool) -> Notice {
    let about = Key::snapshot(Family::Single, namespace, name.to_string());
    Notice { about, uid: "uid".into(), warning, reason: "Reason".into(), message: String::new() }
}

fn push(outbox: &mut Outbox, notice: &Notice, clock: Duration) -> bool {
    outbox.push(notice, &notice.about.namespace, "v1", None, clock)
}

fn drain(outbox: &mut Outbox, clock: Duration) -> Vec<Event> {
    std::iter::from_fn(|| outbox.pop(clock).inspect(|_| outbox.delivered(&Delivery::default(), clock))).collect()
}

#[test]
fn a_normal_event_waits_for_a_lull_but_not_for_ever_and_a_warning_does_not_wait() {
    let mut outbox = Outbox::default();
    assert!(push(&mut outbox, &notice("a", 0, false), START) && push(&mut outbox, &notice("b", 0, true), START));
    for (clock, expected) in [(START, "b"), (LONGEST_HOLD, "a")] {
        outbox.yield_until_after(clock);
        assert_eq!(drain(&mut outbox, clock).iter().map(|event| &*event.namespace).collect::<Vec<_>>(), [expected]);
    }
    assert!(outbox.is_empty() && outbox.due().is_none());
}

#[test]
fn a_flood_in_one_namespace_neither_pushes_out_nor_holds_back_anothers_events() {
    for (floods_warnings, is_warning) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut outbox = Outbox::default();
        push(&mut outbox, &notice("calm", "before", is_warning), START);
        let taken = (0..CAPACITY + 9).filter(|name| push(&mut outbox, &notice("loud", name, floods_warnings), START));
        assert_eq!(taken.count(), CAPACITY - 1);
        push(&mut outbox, &notice("calm", "after", is_warning), START);
        assert_eq!(outbox.len(), CAPACITY);
        let first = std::iter::from_fn(|| outbox.pop(START)).take(4);
        assert_eq!(first.filter(|event| event.namespace == "calm").count(), 2);
    }
}

#[test]
fn a_repeated_event_is_counted_on_the_first() {
    let mut outbox = Outbox::default();
    assert!((0..50).all(|_| push(&mut outbox, &notice("a", 0, true), START)));
    let events = drain(&mut outbox, START);
    let (first, last) = (&events[0], events[49].repeat.as_ref().unwrap());
    assert!(first.repeat.is_none() && first.body.contains(&last.name));
    assert_eq!(last.count, 50);
}

#[test]
fn without_the_right_to_patch_each_object_and_reason_is_rate_limited() {
    let (mut outbox, repeated) = (Outbox::default(), notice("a", 0, true));
    outbox.delivered(&Delivery { patch_refused: true, error: None }, START);
    for (clock, expected) in [(START, BURST as usize), (INTERVAL, 1)] {
        assert_eq!((0..50).filter(|_| push(&mut outbox, &repeated, clock)).count(), expected);
    }
    assert!(push(&mut outbox, &notice("a", 1, true), INTERVAL));
    assert!(push(&mut outbox, &Notice { reason: "Other".into(), ..repeated.clone() }, INTERVAL));
    assert!(drain(&mut outbox, INTERVAL).iter().all(|event| event.repeat.is_none()));

    push(&mut outbox, &repeated, PATCH_RETRY);
    assert!(drain(&mut outbox, PATCH_RETRY)[0].repeat.is_some());
}

#[test]
fn messages_that_differ_each_time_are_rate_limited_too() {
    let mut outbox = Outbox::default();
    let notices = (0..50).map(|request| Notice { message: format!("request {request}"), ..notice("a", 0, true) });
    assert_eq!(notices.filter(|notice| push(&mut outbox, notice, START)).count(), BURST as usize);
}
