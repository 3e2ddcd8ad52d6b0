use snapwarden_model::{Family, Key};

use super::repeats::{BURST, INTERVAL, PATCH_RETRY};
use super::*;

const START: Duration = Duration::ZERO;

fn event(namespace: &str, name: impl ToString, warning: bool) -> Event {
    let about = Key::snapshot(Family::Single, namespace, name.to_string());
    Event { about, uid: "uid".into(), warning, reason: "Reason".into(), message: String::new() }
}

fn push(outbox: &mut Outbox, event: &Event, clock: Duration) -> bool {
    outbox.push(event, &event.about.namespace, "v1", None, clock)
}

fn drain(outbox: &mut Outbox, clock: Duration) -> Vec<Outgoing> {
    std::iter::from_fn(|| outbox.pop(clock).inspect(|_| outbox.delivered(&Delivery::default(), clock))).collect()
}

#[test]
fn a_normal_event_waits_for_a_lull_but_not_for_ever_and_a_warning_does_not_wait() {
    let mut outbox = Outbox::default();
    assert!(push(&mut outbox, &event("a", 0, false), START) && push(&mut outbox, &event("b", 0, true), START));
    for (clock, expected) in [(START, "b"), (LONGEST_HOLD, "a")] {
        outbox.yield_until_after(clock);
        assert_eq!(
            drain(&mut outbox, clock).iter().map(|outgoing| &*outgoing.namespace).collect::<Vec<_>>(),
            [expected]
        );
    }
    assert!(outbox.is_empty() && outbox.due().is_none());
}

#[test]
fn a_flood_in_one_namespace_neither_pushes_out_nor_holds_back_anothers_events() {
    for (floods_warnings, is_warning) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut outbox = Outbox::default();
        push(&mut outbox, &event("calm", "before", is_warning), START);
        let taken = (0..CAPACITY + 9).filter(|name| push(&mut outbox, &event("loud", name, floods_warnings), START));
        assert_eq!(taken.count(), CAPACITY - 1);
        push(&mut outbox, &event("calm", "after", is_warning), START);
        assert_eq!(outbox.len(), CAPACITY);
        let first = std::iter::from_fn(|| outbox.pop(START)).take(4);
        assert_eq!(first.filter(|outgoing| outgoing.namespace == "calm").count(), 2);
    }
}

#[test]
fn a_repeated_event_is_counted_on_the_first() {
    let mut outbox = Outbox::default();
    assert!((0..50).all(|_| push(&mut outbox, &event("a", 0, true), START)));
    let events = drain(&mut outbox, START);
    let (first, last) = (&events[0], events[49].repeat.as_ref().unwrap());
    assert!(first.repeat.is_none() && first.body.contains(&last.name));
    assert_eq!(last.count, 50);
}

#[test]
fn without_the_right_to_patch_each_object_and_reason_is_rate_limited() {
    let (mut outbox, repeated) = (Outbox::default(), event("a", 0, true));
    outbox.delivered(&Delivery { patch_refused: true, error: None }, START);
    for (clock, expected) in [(START, BURST as usize), (INTERVAL, 1)] {
        assert_eq!((0..50).filter(|_| push(&mut outbox, &repeated, clock)).count(), expected);
    }
    assert!(push(&mut outbox, &event("a", 1, true), INTERVAL));
    assert!(push(&mut outbox, &Event { reason: "Other".into(), ..repeated.clone() }, INTERVAL));
    assert!(drain(&mut outbox, INTERVAL).iter().all(|outgoing| outgoing.repeat.is_none()));

    push(&mut outbox, &repeated, PATCH_RETRY);
    assert!(drain(&mut outbox, PATCH_RETRY)[0].repeat.is_some());
}

#[test]
fn messages_that_differ_each_time_are_rate_limited_too() {
    let mut outbox = Outbox::default();
    let events = (0..50).map(|request| Event { message: format!("request {request}"), ..event("a", 0, true) });
    assert_eq!(events.filter(|event| push(&mut outbox, event, START)).count(), BURST as usize);
}
