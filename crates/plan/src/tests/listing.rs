//! What goes ahead of the first lists, and what waits for them.

use jiff::SignedDuration;
use snapwarden_model::call::{Call, CsiSnapshot, Reply};
use snapwarden_model::record::Variant;
use snapwarden_model::{Content, keys};

use super::takeover::bound;
use super::*;

const DELETED: &str = "2030-01-01T00:00:00Z";

fn partial(scene: &Scene) -> Cache {
    let mut cache = scene.cache(WatchEvent::Listed);
    for kind in [Kind::Snapshot(Family::Single), Kind::Content(Family::Single)] {
        cache.observe(kind, WatchEvent::CaughtUpWhileListing);
    }
    cache
}

fn step(scene: &mut Scene, key: &Key) -> Option<Step> {
    let version = partial(scene).get(key).unwrap().meta().version;
    scene.memo(key).reads.confirmed(version);
    scene.look(&partial(scene), key, crate::listing::next)
}

#[test]
fn a_new_snapshot_is_read_once_and_then_goes_ahead_but_a_group_does_not() {
    for family in Family::ALL {
        let (mut scene, key) = (Scene::new(Role::Standalone, family), snapshot_key(family));
        scene.class(family, "gold", json!({}));
        let first = scene.look(&partial(&scene), &key, crate::listing::next);
        assert_eq!(first, (family == Family::Single).then(|| Step::Get(vec![key.clone()])));
        assert_eq!(matches!(step(&mut scene, &key), Some(Step::Write(_))), family == Family::Single);
    }
}

#[test]
fn a_content_that_has_yet_to_be_listed_is_looked_for_before_another_is_created() {
    let (mut scene, key) = (Scene::new(Role::Standalone, Family::Single), snapshot_key(Family::Single));
    scene.class(Family::Single, "gold", json!({}));
    scene.put(&key, json!({"metadata": {"finalizers": [keys::BOUND_FINALIZER]}}));
    assert_eq!(step(&mut scene, &key), Some(Step::Get(vec![Key::content(Family::Single, "snapcontent-snap-uid")])));
}

#[test]
fn nothing_that_is_being_deleted_or_has_lost_its_snapshot_goes_ahead() {
    let snapshot = snapshot_key(Family::Single);
    let (mut scene, content) = bound(Family::Single, Role::Standalone, json!({}));
    assert!(step(&mut scene, &content).is_some() && step(&mut scene, &snapshot).is_some());
    scene.put(&snapshot, json!({"metadata": {"deletionTimestamp": DELETED}}));
    assert_eq!((step(&mut scene, &content), step(&mut scene, &snapshot)), (None, None));
    scene.objects.remove(&snapshot);
    assert_eq!(step(&mut scene, &content), None);

    let marked = json!({"annotations": {Family::Single.names().being_deleted: "yes"}});
    for metadata in [json!({"deletionTimestamp": DELETED}), marked] {
        let (mut scene, content) = bound(Family::Single, Role::Sidecar, json!({"metadata": metadata}));
        assert_eq!(step(&mut scene, &content), None);
    }
}

#[test]
fn only_a_snapshot_that_was_cut_during_its_call_and_under_its_own_name_is_believed_at_once() {
    let (scene, key) = bound(Family::Single, Role::Sidecar, json!({}));
    let (cache, sent) = (partial(&scene), Time::default());
    let content = Content::of(cache.get(&key).unwrap()).unwrap();
    for (name, millis, expected) in [
        ("snapshot-snap-uid", Some(5), true),
        ("snapshot-snap-uid", Some(-999), true),
        ("snapshot-snap-uid", Some(-1000), false),
        ("snapshot-snap-uid", None, false),
        ("snapshot-snap", Some(5), false),
    ] {
        let call =
            Call::CreateSnapshot { family: Family::Single, name: name.into(), volumes: vec![], parameters: [].into() };
        let created = millis.map(|millis| sent + SignedDuration::from_millis(millis));
        let reply = Ok(Reply::Snapshot(CsiSnapshot { created, ..CsiSnapshot::default() }));
        assert_eq!(crate::listing::can_validate(content, &call, &reply, sent), expected, "{name} {millis:?}");
    }
}

#[test]
fn a_handle_that_the_whole_list_shows_on_another_content_is_named() {
    let (mut scene, key) = bound(Family::Single, Role::Sidecar, json!({"status": {"snapshotHandle": "1"}}));
    let warning = |scene: &Scene| {
        scene.look(&scene.cache(WatchEvent::Listed), &key, |view, record| {
            crate::listing::warn_of_shared_handle(view, Content::of(record).unwrap(), &"1".into())
        })
    };
    assert_eq!(warning(&scene), None);
    let (other, own) = (Key::content(Family::Single, "other"), scene.objects[&key].clone());
    scene.put(&other, json!({"spec": own["spec"], "status": own["status"]}));
    assert!(warning(&scene).unwrap().message.contains(&format!("belongs to {other}")));
}
