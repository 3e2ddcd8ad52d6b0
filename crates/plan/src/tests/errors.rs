//! Requests that cannot be met, and how that is shown.

use snapwarden_model::keys;

use super::*;
use crate::types::ShownError;

#[test]
fn each_fault_in_a_request_is_a_named_wait_in_both_families_and_holds_no_pvc() {
    let (pvc, volume) = (Key::pvc("team", "data"), Key::global(Kind::Pv, "pv"));
    for family in Family::ALL {
        let (class, stem) = (Key::class(family, "gold"), family.names().secret_parameter);
        for (object, change, expected) in [
            (&snapshot_key(family), json!({"spec": {family.names().class_field: "tin"}}), "ClassMissing"),
            (&class, json!({"driver": "other.example.com"}), "WrongDriver"),
            (&class, json!({"parameters": {"csi.storage.k8s.io/snapshoter-secret-name": "a"}}), "BadParameters"),
            (&class, json!({"parameters": {format!("csi.storage.k8s.io/{stem}-name"): "a"}}), "BadParameters"),
            (&class, json!({"deletionPolicy": "Shred"}), "Unreadable"),
            (&pvc, json!({"status": {"phase": "Lost"}}), "ClaimUnbound"),
            (&pvc, json!({"spec": {"volumeName": "gone"}}), "VolumeMissing"),
            (&pvc, json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}), "ClaimTerminating"),
            (&volume, json!({"spec": {"csi": null}}), "VolumeNotCsi"),
            (&volume, json!({"spec": {"claimRef": {"uid": "an-earlier-claim"}}}), "VolumeMisbound"),
        ] {
            let mut scene = Scene::new(Role::Controller, family);
            scene.class(family, "gold", json!({}));
            scene.put(object, change);
            let Step::Wait(wait) = scene.decide(&snapshot_key(family)) else { panic!("{expected}: no wait") };
            assert_eq!(wait.name(), expected);
            assert!(matches!(wait.shown(), Shown::Error(_)));

            scene.put(&snapshot_key(family), json!({"status": {"error": {"message": wait.message()}}}));
            scene.put(&pvc, json!({"metadata": {"finalizers": [keys::PVC_FINALIZER]}}));
            assert!(
                matches!(scene.decide(&pvc), Step::Write(writes) if writes[0].purpose == "remove the PVC's finalizer")
            );
        }
    }
}

#[test]
fn an_error_is_written_once_it_has_lasted_and_never_in_turns_with_another_writer() {
    let (mut scene, key) = (Scene::new(Role::Standalone, Family::Single), snapshot_key(Family::Single));
    let writes = |scene: &Scene| matches!(scene.look(&scene.cache(WatchEvent::Listed), &key, next), Step::Write(_));
    let wait = Wait::ClassMissing(Key::class(Family::Single, "gold"));
    assert!(!writes(&scene));

    scene.memo(&key).status.set_overdue(Some(wait.clone()));
    scene.put(&key, json!({"status": {"error": {"message": "the same, in other words"}}}));
    assert!(writes(&scene));

    for written in [false, true] {
        scene.memos.get_mut(&key).unwrap().status.shown_error =
            Some(ShownError { message: wait.message().into(), written });
        assert_eq!(writes(&scene), !written);
    }
    scene.put(&key, json!({"status": {"error": null}}));
    assert!(writes(&scene));

    // An older release stored the same text without the wait's name.
    scene.memos.get_mut(&key).unwrap().status.shown_error = None;
    scene.put(&key, json!({"status": {"error": {"message": wait.to_string()}}}));
    assert!(!writes(&scene));
}

#[test]
fn standalone_looks_after_a_snapshot_whose_class_or_volume_is_its_drivers() {
    let key = snapshot_key(Family::Single);
    for (class, volume, is_ours) in [
        (Some(DRIVER), "other.example.com", true),
        (Some("other.example.com"), DRIVER, true),
        (Some("other.example.com"), "other.example.com", false),
        (None, DRIVER, true),
        (None, "other.example.com", false),
    ] {
        let mut scene = Scene::new(Role::Standalone, Family::Single);
        class.into_iter().for_each(|driver| scene.class(Family::Single, "gold", json!({"driver": driver})));
        scene.put(&Key::global(Kind::Pv, "pv"), json!({"spec": {"csi": {"driver": volume}}}));
        assert_eq!(scene.decide(&key) != Step::Done, is_ours, "{class:?} {volume}");
    }
}

#[test]
fn a_group_that_spans_nodes_is_refused_where_each_node_cuts_its_own() {
    let mut scene = Scene::new(Role::Controller, Family::Group);
    scene.settings.placement = Placement::Distributed;
    scene.class(Family::Group, "gold", json!({}));
    let (pvc, volume) =
        (scene.objects[&Key::pvc("team", "data")].clone(), scene.objects[&Key::global(Kind::Pv, "pv")].clone());
    scene.put(
        &Key::pvc("team", "wal"),
        json!({"metadata": {"labels": {"app": "db"}}, "spec": {"volumeName": "pv2"}, "status": pvc["status"]}),
    );
    scene.put(
        &Key::global(Kind::Pv, "pv2"),
        json!({"spec": {"csi": volume["spec"]["csi"], "claimRef": {"namespace": "team", "name": "wal"}}}),
    );
    for (volume, node) in [("pv", "near"), ("pv2", "far")] {
        let terms = json!([{"matchExpressions": [{"key": "host", "operator": "In", "values": [node]}]}]);
        scene.put(
            &Key::global(Kind::Pv, volume),
            json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}}),
        );
        scene.put(&Key::global(Kind::Node, node), json!({"metadata": {"labels": {"host": node}}}));
    }
    assert!(matches!(scene.decide(&snapshot_key(Family::Group)), Step::Wait(Wait::NoCommonNode(_))));
}

#[test]
fn a_group_may_have_a_thousand_pvcs_and_no_more() {
    let mut scene = Scene::new(Role::Controller, Family::Group);
    scene.class(Family::Group, "gold", json!({}));
    let mut add = |count: usize| {
        for number in 1..count {
            let pvc = json!({"metadata": {"labels": {"app": "db"}}, "spec": {}});
            scene.put(&Key::pvc("team", format!("shard-{number}")), pvc);
        }
        scene.decide(&snapshot_key(Family::Group))
    };
    assert!(matches!(add(1000), Step::Wait(Wait::ClaimUnbound { .. })));
    assert_eq!(add(1001), Step::Wait(Wait::TooManyClaims { found: 1001, limit: 1000 }));
}
