use serde_json::json;
use snapwarden_model::Family;
use snapwarden_model::selector::{Requirement, Selector, Test};

use super::*;

const KIND: Kind = Kind::Snapshot(Family::Single);

fn key() -> Key {
    Key::snapshot(Family::Single, "team", "snap")
}

fn snapshot(uid: &str, version: u64) -> Box<str> {
    json!({
        "metadata": {"namespace": "team", "name": "snap", "uid": uid, "resourceVersion": version.to_string()},
        "spec": {"source": {"persistentVolumeClaimName": "data"}},
    })
    .to_string()
    .into()
}

fn listed(objects: &[Box<str>]) -> Cache {
    let mut cache = Cache::new([KIND], false);
    relist(&mut cache, objects);
    cache
}

fn relist(cache: &mut Cache, objects: &[Box<str>]) {
    cache.observe(KIND, WatchEvent::ListBegins);
    for object in objects {
        cache.observe(KIND, WatchEvent::Listed(object.clone()));
    }
    assert!(!cache.is_synced());
    cache.observe(KIND, WatchEvent::ListEnds);
}

fn held(cache: &Cache) -> Option<(&str, u64)> {
    cache.get(&key()).map(|record| (&*record.meta().uid, record.meta().version))
}

#[test]
fn a_late_watch_does_not_undo_a_reply() {
    let mut cache = listed(&[snapshot("a", 1)]);
    cache.absorb(&key(), None, &snapshot("a", 3));
    assert!(cache.observe(KIND, WatchEvent::Applied(snapshot("a", 2))).is_empty());
    assert_eq!(held(&cache), Some(("a", 3)));
}

#[test]
fn a_late_reply_does_not_revive_what_the_watch_saw_go() {
    let mut cache = listed(&[snapshot("a", 1)]);
    cache.observe(KIND, WatchEvent::Deleted(snapshot("a", 3)));
    cache.absorb(&key(), None, &snapshot("a", 2));
    assert_eq!(held(&cache), None);
}

#[test]
fn a_late_watch_does_not_revive_what_a_reply_saw_go() {
    let mut cache = listed(&[snapshot("a", 1)]);
    cache.remove_deleted(&key(), &"a".into());
    cache.observe(KIND, WatchEvent::Applied(snapshot("a", 2)));
    assert_eq!(held(&cache), None);
    cache.observe(KIND, WatchEvent::Deleted(snapshot("a", 3)));
    cache.observe(KIND, WatchEvent::Applied(snapshot("b", 4)));
    assert_eq!(held(&cache), Some(("b", 4)));
}

#[test]
fn the_deletion_of_an_earlier_namesake_leaves_the_later_one() {
    let mut cache = listed(&[snapshot("a", 1)]);
    cache.absorb(&key(), None, &snapshot("b", 3));
    cache.observe(KIND, WatchEvent::Deleted(snapshot("a", 2)));
    assert_eq!(held(&cache), Some(("b", 3)));
}

#[test]
fn a_relist_drops_what_went_unseen_and_follows_a_restored_etcd() {
    let requests = IndexKey::PendingSnapshots(Key::pvc("team", "data"));
    let mut cache = listed(&[snapshot("a", 9)]);
    relist(&mut cache, &[snapshot("a", 2)]);
    assert_eq!((held(&cache), cache.find(&requests).len()), (Some(("a", 2)), 1));
    relist(&mut cache, &[]);
    assert_eq!((held(&cache), cache.find(&requests).len()), (None, 0));
}

#[test]
fn an_object_that_does_not_decode_still_exists() {
    let cache = listed(&[snapshot("a", 1).replace("\"data\"", "7").into()]);
    assert!(matches!(cache.get(&key()), Some(Record::Unreadable(_))));
}

#[test]
fn a_response_stays_out_unless_the_watch_will_report_what_becomes_of_the_object() {
    let is_ours = Requirement { label: "ours".into(), test: Test::Exists };
    let mut cache = Cache::new([Selection::from(KIND).with_labels(&Selector(vec![is_ours]))], false);
    let labelled = snapshot("a", 1).replace(r#""uid""#, r#""labels":{"ours":""},"uid""#);
    let list = |item: &str| format!(r#"{{"items":[{item}]}}"#);
    relist(&mut cache, &[]);
    assert!(!cache.covers(Kind::Pvc, None));

    let (items, _) = cache.absorb_list(KIND, &list(&snapshot("a", 1))).unwrap();
    assert_eq!((items.len(), held(&cache)), (1, None));
    cache.absorb_list(KIND, &list(&labelled));
    assert_eq!(held(&cache), Some(("a", 1)));
    // The watch reports that this object has lost the label, but says nothing of a later one with its name.
    assert!(cache.covers(KIND, Some(&snapshot("a", 2))) && !cache.covers(KIND, Some(&snapshot("b", 3))));
}
