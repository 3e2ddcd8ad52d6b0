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
    cache.observe(KIND, WatchEvent::ListEnds(0));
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

/// One name is created, changed and deleted twice. Wherever the list, the watch beside it and a response fall in that
/// history, the cache never goes back once it is in use, and it ends where the API server does.
#[test]
fn a_list_and_the_watch_beside_it_agree_in_any_order() {
    agree_in_any_order("b");
    // To a watch with a selector, an object that loses a label and gets it back looks like this.
    agree_in_any_order("a");
}

fn agree_in_any_order(second: &'static str) {
    let history = [("a", false), ("a", false), ("a", true), (second, false), (second, false), (second, true)];
    let change = |version: usize| (snapshot(history[version - 1].0, version as u64), history[version - 1].1);
    let state = |version: usize| (version > 0 && !change(version).1).then(|| (history[version - 1].0, version as u64));
    for (list, last) in (0..=6).flat_map(|list| (list..=6).map(move |last| (list, last))) {
        for (from, to) in (0..=last).flat_map(|from| (from..=last).map(move |to| (from, to))) {
            for (item_after, is_read) in (from..=to).flat_map(|after| [(after, false), (after, true)]) {
                let case =
                    format!("list at {list}, watch from {from} to {to}, item after {item_after}, read {is_read}");
                let mut cache = Cache::new([KIND], false);
                cache.observe(KIND, WatchEvent::ListBegins);
                cache.observe(KIND, WatchEvent::CaughtUpWhileListing);
                for version in from..=to {
                    match (version > from).then(|| change(version)) {
                        Some((json, false)) => drop(cache.observe(KIND, WatchEvent::AppliedWhileListing(json))),
                        Some((json, true)) => drop(cache.observe(KIND, WatchEvent::DeletedWhileListing(json))),
                        None => {}
                    }
                    if version == item_after && state(list).is_some() {
                        cache.observe(KIND, WatchEvent::Listed(change(list).0));
                    }
                }
                let mut newest = list.max(if to > from { to } else { 0 });
                if is_read && state(last).is_some() {
                    cache.absorb(&key(), None, &change(last).0);
                    newest = last;
                }
                assert!(cache.is_current() && cache.is_partial(KIND) && !cache.is_synced(), "{case}");
                cache.observe(KIND, WatchEvent::ListEnds(list as u64));
                assert_eq!(held(&cache), state(newest), "{case}");
                for version in list + 1..=last {
                    let (json, is_deletion) = change(version);
                    cache
                        .observe(KIND, if is_deletion { WatchEvent::Deleted(json) } else { WatchEvent::Applied(json) });
                    if second == "b" || version == last {
                        assert_eq!(held(&cache), state(newest.max(version)), "{case}, at {version}");
                    }
                }
                assert!(cache.tables[&KIND].tombstones.is_empty(), "{case}");
            }
        }
    }
}

#[test]
fn a_first_list_that_fails_leaves_the_cache_partial_until_the_next_has_ended() {
    let mut cache = Cache::new([KIND], false);
    cache.observe(KIND, WatchEvent::AppliedWhileListing(snapshot("a", 9)));
    cache.observe(KIND, WatchEvent::CaughtUpWhileListing);
    cache.observe(KIND, WatchEvent::ListBegins);
    assert!(cache.is_partial(KIND) && !cache.is_current() && cache.epoch(KIND).is_none());
    cache.observe(KIND, WatchEvent::ListEnds(2));
    assert_eq!((cache.is_partial(KIND), held(&cache)), (false, None));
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

#[test]
fn a_response_does_not_keep_an_object_that_left_the_selection_before_the_list() {
    let is_ours = Requirement { label: "ours".into(), test: Test::Exists };
    let mut cache = Cache::new([Selection::from(KIND).with_labels(&Selector(vec![is_ours]))], false);
    cache.observe(KIND, WatchEvent::AppliedWhileListing(snapshot("a", 3)));
    cache.observe(KIND, WatchEvent::CaughtUpWhileListing);
    cache.absorb(&key(), None, &snapshot("a", 12));
    cache.observe(KIND, WatchEvent::ListEnds(10));
    assert_eq!(held(&cache), None);
}

#[test]
fn either_watch_shows_that_a_snapshot_was_deleted_despite_our_finalizer() {
    for deleted in [WatchEvent::Deleted, WatchEvent::DeletedWhileListing] {
        let mut last: serde_json::Value = serde_json::from_str(&snapshot("a", 1)).unwrap();
        last["metadata"]["finalizers"] = json!([Family::Single.names().snapshot_finalizer]);
        let mut cache = Cache::new([KIND], false);
        cache.observe(KIND, deleted(last.to_string().into()));
        assert!(cache.saw_deleted_unprotected(&"a".into()));
    }
}
