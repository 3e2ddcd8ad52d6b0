//! Into the recycle bin, out of it, and back.

use snapwarden_model::record::Variant;
use snapwarden_model::{Content, Policy, keys};

use super::*;
use crate::recycle_bin::capacity::{self, CAPACITY};
use crate::recycle_bin::deleted::{self, Deleted};
use crate::recycle_bin::period;
use crate::recycle_bin::undelete::{self, Inputs, Refusal, Undelete};

const SINGLE: Family = Family::Single;
/// The time of a [`Scene`].
const NOW: &str = "1970-01-01T00:00:00Z";
const A_WEEK_AGO: &str = "1969-12-25T00:00:00Z";

fn content() -> Key {
    Key::content(SINGLE, "content")
}

fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

fn content_of(name: &str, uid: &str) -> Value {
    json!({
        "metadata": {"finalizers": [SINGLE.names().content_finalizer]},
        "spec": {
            "driver": DRIVER, "deletionPolicy": "Delete", "volumeSnapshotClassName": "gold",
            "source": {"volumeHandle": "vol"}, "volumeSnapshotRef": {"namespace": "team", "name": name, "uid": uid},
        },
        "status": {"readyToUse": true, "snapshotHandle": name, "creationTime": 5_000_000_000_i64, "restoreSize": 1024},
    })
}

/// The ready snapshot `snap` is being deleted. Its content has this period, and its class is gone.
fn terminating(period: Option<&str>) -> Scene {
    let mut scene = Scene::new(Role::Standalone, SINGLE);
    let finalizers = [SINGLE.names().snapshot_finalizer];
    let metadata = json!({"deletionTimestamp": NOW, "finalizers": finalizers, "labels": {"tier": "gold"}});
    let status = json!({"readyToUse": true, "boundVolumeSnapshotContentName": "content"});
    scene.put(&snapshot_key(SINGLE), json!({"metadata": metadata, "status": status}));
    scene.put(&content(), content_of("snap", "snap-uid"));
    scene.put(&content(), annotation(keys::RECYCLE_BIN, period));
    scene
}

/// `snap` has been in the bin for a week.
fn recycled(period: &str) -> Scene {
    let mut scene = terminating(Some(period));
    let write = scene.write_for(&snapshot_key(SINGLE));
    scene.put(&write.key, write.body);
    scene.objects.remove(&snapshot_key(SINGLE));
    scene.put(&content(), deletion("content-uid", "snap-uid"));
    scene
}

fn deletion(content_uid: &str, snapshot_uid: &str) -> Value {
    let record = json!({"contentUid": content_uid, "snapshotUid": snapshot_uid, "time": A_WEEK_AGO});
    annotation(keys::DELETED, record.to_string())
}

impl Scene {
    fn undelete(&self) -> Result<Undelete, Refusal> {
        let cache = self.cache(WatchEvent::Listed);
        let all: Vec<Deleted> = deleted::all(&[Content::of(cache.get(&content()).unwrap()).unwrap()], |_| false);
        let json = |key: &Key| self.objects[key].clone();
        let target = Key::snapshot(SINGLE, "rescue", "snap");
        undelete::plan(&all[0], &Inputs { target, class: None, json: &json, version: "v1" })
    }
}

const ENTERS: &str = "put the content into the recycle bin";
const SKIPS: &str = "mark the content as no longer needed";

#[test]
fn a_ready_snapshot_goes_once_its_content_is_in_the_bin() {
    let (mut scene, key) = (terminating(Some("7d")), snapshot_key(SINGLE));
    let write = scene.write_for(&key);
    assert_eq!((write.purpose, &*write.events[0].reason), (ENTERS, "SnapshotRecycled"));
    scene.put(&write.key, write.body);
    assert_eq!(scene.write_for(&key).purpose, "remove the snapshot's finalizers");
    scene.objects.remove(&key);
    assert_eq!(scene.decide(&content()), Wait::InRecycleBin("1970-01-08T00:00:00Z".parse().unwrap()).into());
}

#[test]
fn what_was_never_ready_has_no_period_or_has_a_deleted_content_skips_the_bin() {
    let key = snapshot_key(SINGLE);
    for period in [None, Some("0"), Some("0d")] {
        assert_eq!(terminating(period).write_for(&key).purpose, SKIPS, "{period:?}");
    }
    let mut unready = terminating(Some("7d"));
    [&key, &content()].into_iter().for_each(|it| unready.put(it, json!({"status": {"readyToUse": false}})));
    assert_eq!(unready.write_for(&key).purpose, SKIPS);
    // An undeleted snapshot has been ready, even before the driver has been asked again.
    unready.put(&content(), json!({"spec": {"source": {"volumeHandle": null, "snapshotHandle": "snap"}}}));
    unready.put(&content(), annotation(keys::ORIGINAL_STATUS, "{}"));
    assert_eq!(unready.write_for(&key).purpose, ENTERS);

    let mut scene = terminating(Some("7d"));
    scene.put(&content(), json!({"metadata": {"deletionTimestamp": NOW}}));
    assert_eq!(scene.write_for(&key).purpose, SKIPS);
}

#[test]
fn a_class_lengthens_the_period_of_its_contents_and_never_shortens_it() {
    for (of_class, recorded, expected) in [
        ("7d", None, Some("7d")),
        ("2w", Some("7d"), Some("2w")),
        ("1h", Some("7d"), None),
        ("0", Some("7d"), None),
        ("0", None, None),
        ("a month", Some("7d"), None),
        ("a month", None, Some("a month")),
        ("1d", Some("a month"), Some("1d")),
    ] {
        let mut scene = terminating(recorded);
        scene.class(SINGLE, "gold", annotation(keys::RECYCLE_BIN, of_class));
        let period_in = |write: &Write| write.body["metadata"]["annotations"][keys::RECYCLE_BIN].clone();
        let written = match scene.decide(&Key::class(SINGLE, "gold")) {
            Step::Write(writes) => period_in(&writes[0]),
            _ => Value::Null,
        };
        assert_eq!(written.as_str(), expected, "{of_class} {recorded:?}");
        // A deletion that comes before that write has the same outcome.
        assert_eq!(period_in(&scene.write_for(&snapshot_key(SINGLE))).as_str(), expected.or(recorded));
    }
}

#[test]
fn a_tenant_cannot_shorten_the_period_or_overfill_the_content() {
    let (mut scene, key) = (terminating(Some("7d")), snapshot_key(SINGLE));
    scene.class(SINGLE, "brief", annotation(keys::RECYCLE_BIN, "1s"));
    scene.put(&key, json!({"spec": {"volumeSnapshotClassName": "brief"}}));
    scene.put(&key, annotation(keys::RECYCLE_BIN, "0"));
    scene.put(&key, annotation("large", "\"".repeat(200 << 10)));
    let write = scene.write_for(&key);
    assert_eq!(write.body["metadata"]["annotations"][keys::RECYCLE_BIN], "7d");
    assert!(write.body.to_string().len() < 1 << 10);
}

#[test]
fn periods_are_read_as_people_write_them() {
    let hours = |text| period::end(text, Time::UNIX_EPOCH).ok().map(|end| end.as_second() / 3600);
    for text in ["7d", " 7d\r\n", "7D", "7 days", "1w", "168h"] {
        assert_eq!(hours(text), Some(168), "{text:?}");
    }
    for text in ["", "7", "true", "-7d", "6m", "99999y"] {
        assert_eq!(hours(text), None, "{text:?}");
    }
}

#[test]
fn a_content_expires_by_its_policy_and_not_before_its_time() {
    assert!(matches!(recycled("7d1s").decide(&content()), Step::Wait(Wait::InRecycleBin(_))));
    assert!(matches!(recycled("7").decide(&content()), Step::Wait(Wait::BadRecycleBin { .. })));
    let mut scene = recycled("7d");
    assert_eq!(scene.write_for(&content()).action, Action::Delete);
    scene.put(&content(), json!({"spec": {"deletionPolicy": "Retain"}}));
    let write = scene.write_for(&content());
    scene.put(&write.key, write.body);
    assert_eq!(scene.decide(&content()), Step::Done);
}

#[test]
fn a_longer_or_unreadable_period_on_the_class_stops_an_expiry_at_once() {
    let with_class = |period: &str| {
        let mut scene = recycled("7d");
        scene.class(SINGLE, "gold", annotation(keys::RECYCLE_BIN, period));
        scene.decide(&content())
    };
    assert!(matches!(with_class("30d"), Step::Wait(Wait::InRecycleBin(_))));
    assert!(matches!(with_class("30 dys"), Step::Wait(Wait::BadRecycleBin { .. })));
    assert!(matches!(with_class("1d"), Step::Write(_)));
}

#[test]
fn nothing_expires_by_a_clock_that_has_jumped_ahead() {
    let scene = recycled("7d");
    let cache = scene.cache(WatchEvent::Listed);
    let step = scene.look(&cache, &content(), |view, record| {
        let at = Context { api_server_now: A_WEEK_AGO.parse().ok(), ..view.at };
        decide(&View::of_cache(at, &cache, None), record)
    });
    assert!(matches!(step, Step::Wait(Wait::InRecycleBin(_))), "{step:?}");
}

#[test]
fn the_record_of_another_content_or_snapshot_expires_nothing() {
    for record in [deletion("restored-uid", "snap-uid"), deletion("content-uid", "earlier-uid")] {
        let mut scene = recycled("7d");
        scene.put(&content(), record);
        scene.answer_get(&content(), &snapshot_key(SINGLE));
        assert!(matches!(scene.decide(&content()), Step::Wait(Wait::Orphaned(_))));
    }
}

#[test]
fn a_full_bin_holds_up_a_deletion_unless_the_namespace_is_being_deleted() {
    let (mut scene, key) = (terminating(Some("7d")), snapshot_key(SINGLE));
    for number in 0..CAPACITY {
        let (name, other) = (format!("old-{number}"), Key::content(SINGLE, format!("old-{number}")));
        scene.put(&other, content_of(&name, "gone"));
        scene.put(&other, deletion(&format!("{name}-uid"), "gone"));
    }
    let cache = scene.cache(WatchEvent::Listed);
    let Step::DryRun(probes) = scene.look(&cache, &key, decide) else { panic!("it does not ask") };
    let refusal = |text: &str| Err(format!("volumesnapshots \"snap\" is forbidden: {text}").into());
    for answer in [Ok(()), refusal("exceeded quota: terminated")] {
        scene.memo(&key).reads.tried(&probes[0], answer);
        assert!(matches!(scene.look(&cache, &key, decide), Step::Wait(Wait::RecycleBinFull { .. })));
    }
    let keys = scene.objects.keys().filter(|key| key.kind == content().kind);
    let mut contents = Vec::from_iter(keys.map(|key| Content::of(cache.get(key).unwrap()).unwrap()));
    let waiting = |contents: &[&Content]| {
        Vec::from_iter(capacity::waiting(contents, |it| it.snapshot == key).into_iter().map(|it| it.meta.key.clone()))
    };
    assert_eq!(waiting(&contents), [content()]);
    contents.pop();
    assert_eq!(waiting(&contents), []);

    // This is the way out that `undelete` and `why` name.
    scene.put(&content(), json!({"spec": {"deletionPolicy": "Retain"}}));
    assert_eq!(scene.write_for(&key).purpose, ENTERS);
    scene.put(&content(), json!({"spec": {"deletionPolicy": "Delete"}}));

    let terminating = refusal("unable to create new content in namespace team because it is being terminated");
    scene.memo(&key).reads.tried(&probes[0], terminating);
    scene.answer_get(&key, &key);
    assert!(matches!(scene.look(&cache, &key, decide), Step::Write(writes) if writes[0].purpose == ENTERS));
}

#[test]
fn an_undelete_holds_the_content_and_passes_on_all_that_it_had() {
    let mut scene = recycled("7d");
    let first = scene.undelete().unwrap();
    let (import, snapshot) = (&first.imports[0].content.1, &first.imports[0].snapshot.1);
    assert_eq!(import["spec"]["deletionPolicy"], json!(Policy::Delete));
    assert_eq!(import["metadata"]["annotations"][keys::RECYCLE_BIN], "7d");
    let original = r#"{"creationTime":"1970-01-01T00:00:05Z","restoreSize":1024}"#;
    assert_eq!(import["metadata"]["annotations"][keys::ORIGINAL_STATUS], original);
    assert_eq!(snapshot["metadata"]["labels"], json!({"tier": "gold"}));
    assert!(snapshot["metadata"]["annotations"][keys::SOURCE].as_str().unwrap().contains(r#""claim":"data""#));

    scene.put(&content(), first.hold.clone());
    assert_eq!(scene.decide(&content()), Wait::Undeleting(content()).into());
    assert_eq!(scene.undelete().unwrap().imports[0].content, first.imports[0].content);
}

#[test]
fn what_has_expired_is_not_undeleted() {
    let mut scene = recycled("7d");
    scene.put(&content(), json!({"metadata": {"deletionTimestamp": NOW}}));
    assert_eq!(scene.undelete().unwrap_err(), Refusal::Expired(snapshot_key(SINGLE)));
}
