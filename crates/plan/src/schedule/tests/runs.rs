//! What a run selects and waits for, and what the status says.

use snapwarden_model::Snapshot;

use super::*;

impl Cluster {
    /// `data`, and one PVC of each kind that a selector with no label leaves out.
    fn with_leftovers(mode: &str) -> Cluster {
        let mut cluster = Cluster::new(json!({"mode": mode, "selector": {"matchLabels": null}}));
        let pod = json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "web"}]}});
        for (name, marks) in [
            ("previous", label(keys::REPLACED_BY, "undo")),
            ("temporary", label(keys::ROLLBACK, "uid")),
            ("data-before-20270101-0930", json!({})),
            ("data-restored-20270101-0930-2", json!({})),
            ("web-scratch", pod),
        ] {
            cluster.bind(name, name);
            cluster.put(&pvc(name), marks);
        }
        cluster
    }

    fn set_phase(&mut self, name: &str, phase: &str) {
        self.put(&pvc(name), json!({"status": {"phase": phase}}));
    }
}

#[test]
fn a_selector_that_requires_no_label_leaves_out_leftovers_and_ephemeral_pvcs() {
    let mut cluster = Cluster::with_leftovers("Each");
    cluster.request_run();
    assert!(matches!(&cluster.left()[..], [only] if only.starts_with("plan-data-2027")));

    cluster.change(json!({"selector": {"matchExpressions": [{"key": keys::REPLACED_BY, "operator": "Exists"}]}}));
    cluster.request_run();
    assert!(cluster.left().iter().any(|name| name.starts_with("plan-previous-")));
}

#[test]
fn so_does_the_selector_of_its_groups() {
    let mut cluster = Cluster::with_leftovers("Group");
    cluster.request_run();
    let name = cluster.left().remove(0);
    cluster.look(|view, cache| {
        let members = crate::resolve::sources::claims(view, Snapshot::of(cache.get(&group(&name)).unwrap()).unwrap());
        assert_eq!(Vec::from_iter(members.unwrap().iter().map(|it| &*it.meta.key.name)), ["data"]);
    });
}

#[test]
fn a_run_waits_out_a_short_obstacle_and_not_a_long_one() {
    for (minutes, groups) in [(14, 1), (16, 0)] {
        let mut cluster = Cluster::new(json!({"mode": "Group"}));
        cluster.set_phase("data", "Pending");
        cluster.request_run();
        assert_eq!(cluster.behind(), ["ClaimUnbound"]);
        assert_eq!(cluster.status()["activeRun"]["obstructed"], true);
        cluster.pass(SignedDuration::from_mins(minutes));
        cluster.set_phase("data", "Bound");
        assert_eq!(cluster.left().len(), groups);
        assert_eq!(cluster.status()["activeRun"], Value::Null);
    }
}

#[test]
fn a_run_waits_for_a_pvc_that_a_rollback_is_about_to_make_again() {
    for (mode, before) in [("Each", 2), ("Group", 1)] {
        let mut cluster = Cluster::new(json!({"mode": mode}));
        cluster.provision("wal");
        cluster.take("old");
        cluster.rollback(json!({"volumeSnapshotName": "old"}), "Running");
        cluster.delete(&pvc("data"));
        cluster.request_run();
        assert_eq!(cluster.left().len(), before);
        cluster.provision("data");
        assert_eq!(cluster.left().len(), before + 1);
    }
}

#[test]
fn a_schedule_that_protects_nothing_is_behind() {
    let mut cluster = Cluster::new(json!({}));
    assert_eq!(cluster.behind(), [""; 0]);
    cluster.set_phase("data", "Pending");
    assert_eq!(cluster.behind(), ["NoClaims", "ClaimUnbound"]);
    cluster.put(&pvc("data"), label("app", "database"));
    assert_eq!(cluster.behind(), ["NoClaims"]);
}

#[test]
fn a_csi_volume_with_no_class_is_behind_and_not_skipped() {
    let class = Key::class(Family::Single, "gold");
    let mut cluster = Cluster::new(json!({}));
    cluster.put(&class, json!({"driver": "other.example.com"}));
    assert_eq!(cluster.behind(), ["NoDefaultClass"]);
    cluster.change(json!({"template": {"className": "gold"}}));
    assert_eq!(cluster.behind(), ["WrongDriver"]);
}

#[test]
fn the_condition_says_when_pruning_frees_nothing() {
    let mut cluster = Cluster::new(json!({}));
    cluster.put(&Key::class(Family::Single, "gold"), json!({"deletionPolicy": "Retain"}));
    assert_eq!(cluster.status()["conditions"][0]["message"], "The spec is valid");
    cluster.change(json!({"retention": {"last": 1}}));
    assert!(cluster.status()["conditions"][0]["message"].as_str().unwrap().contains("pruning frees nothing"));
}

#[test]
fn a_misspelt_field_makes_the_schedule_not_ready() {
    let expression = json!({"key": "a", "operator": "Exists", "value": "b"});
    for (typo, path) in [
        (json!({"retention": {"dayly": 7}}), "spec.retention.dayly"),
        (json!({"selector": {"matchLabel": {"app": "db"}}}), "spec.selector.matchLabel"),
        (json!({"selector": {"matchExpressions": [expression]}}), "spec.selector.matchExpressions[0].value"),
        (json!({"suspended": true}), "spec.suspended"),
        (json!({"namespaceSelector": {}}), "spec.namespaceSelector"),
    ] {
        let mut cluster = Cluster::new(json!({"retention": {"last": 1}}));
        cluster.take("a");
        cluster.take("b");
        cluster.change(typo);
        assert_eq!(cluster.left(), ["a", "b"]);
        let ready = cluster.status()["conditions"][0].take();
        assert!(ready["status"] == "False" && ready["message"].as_str().unwrap().contains(path), "{ready}");
    }
}

#[test]
fn a_run_names_the_default_class_of_a_storage_class_and_a_group_can_have_only_one() {
    for (mode, family) in [("Each", Family::Single), ("Group", Family::Group)] {
        let mut cluster = Cluster::new(json!({"mode": mode}));
        for name in ["fast", "slow"] {
            cluster.put(&Key::class(family, name), json!({"driver": DRIVER, "deletionPolicy": "Delete"}));
            cluster.put(&Key::class(family, name), annotation(keys::DEFAULT_FOR, name));
        }
        cluster.put(&pvc("data"), json!({"spec": {"storageClassName": "fast"}}));
        cluster.request_run();
        let made = namespaced(Kind::Snapshot(family), &cluster.left()[0]);
        assert_eq!(cluster.objects[&made]["spec"][family.names().class_field], "fast");

        cluster.provision("wal");
        cluster.put(&pvc("wal"), json!({"spec": {"storageClassName": "slow"}}));
        assert_eq!(cluster.behind().contains(&"ManyStorageClassDefaults".into()), family == Family::Group);
    }
}

/// The PVCs of which a run takes a snapshot, alone or in a group.
fn taken(cluster: &mut Cluster) -> Vec<String> {
    cluster.request_run();
    let names = cluster.left();
    cluster.look(|view, cache| {
        let made =
            names.iter().filter_map(|name| Snapshot::of(cache.get(&snapshot(name)).or(cache.get(&group(name)))?));
        let pvcs = made.flat_map(|it| crate::resolve::sources::claims(view, it).unwrap());
        pvcs.map(|pvc| pvc.meta.key.name.to_string()).collect()
    })
}

#[test]
fn a_pvc_must_meet_the_selector_and_both_lists_of_names() {
    for (spec, expected) in [
        (json!({"selector": null, "storageClassNames": ["fast"]}), &["data", "other"][..]),
        (json!({"storageClassNames": ["fast", "slow"]}), &["data", "wal"]),
        (json!({"selector": null, "claimNames": ["wal", "other", "absent"]}), &["other", "wal"]),
        (json!({"storageClassNames": ["slow"], "claimNames": ["data", "wal"]}), &["wal"]),
    ] {
        let mut cluster = Cluster::new(spec.clone());
        cluster.provision("wal");
        cluster.bind("other", "other");
        for (name, class) in [("data", "fast"), ("wal", "slow"), ("other", "fast")] {
            cluster.put(&pvc(name), json!({"spec": {"storageClassName": class}}));
        }
        assert_eq!(taken(&mut cluster), expected, "{spec}");
    }
}

#[test]
fn names_that_cannot_be_used_make_the_schedule_not_ready() {
    for (spec, words) in [
        (json!({"mode": "Group", "claimNames": ["data"]}), "spec.claimNames cannot be used: a VolumeGroupSnapshot"),
        (json!({"mode": "Group", "storageClassNames": ["fast"]}), "by label alone"),
        (json!({"claimNames": []}), "it is empty"),
        (json!({"claimNames": ["data,wal"]}), "cannot be a name"),
        (json!({"selector": null}), "it is missing"),
    ] {
        let ready = Cluster::new(spec).status()["conditions"][0].take();
        assert!(ready["status"] == "False" && ready["message"].as_str().unwrap().contains(words), "{ready}");
    }
}

#[test]
fn a_pvc_opts_out_of_both_modes_with_a_label() {
    for mode in ["Each", "Group"] {
        let mut cluster = Cluster::new(json!({"mode": mode}));
        for (name, value) in [("cache", "true"), ("scratch", "Yes"), ("wal", "false")] {
            cluster.provision(name);
            cluster.put(&pvc(name), label(keys::EXCLUDE, value));
        }
        assert_eq!(taken(&mut cluster), ["data", "wal"], "{mode}");
    }
}

#[test]
fn a_pvc_of_another_driver_than_the_templates_class_gets_its_default() {
    let mut cluster = Cluster::new(json!({"template": {"className": "files"}}));
    cluster
        .put(&Key::class(Family::Single, "files"), json!({"driver": "file.example.com", "deletionPolicy": "Delete"}));
    let volume = Key::global(Kind::Pv, cluster.provision("shared"));
    cluster.put(&volume, json!({"spec": {"csi": {"driver": "file.example.com"}}}));
    assert_eq!(taken(&mut cluster), ["data", "shared"]);
    let names = cluster.left();
    let class = |name: &String| cluster.objects[&snapshot(name)]["spec"]["volumeSnapshotClassName"].clone();
    assert_eq!(Vec::from_iter(names.iter().map(class)), ["gold", "files"]);
}

#[test]
fn a_template_class_that_is_missing_is_still_named_and_never_replaced_by_the_default() {
    Cluster::new(json!({"template": {"className": "absent"}})).look(|view, cache| {
        let schedule = Schedule::of(cache.get(&schedule_key()).unwrap()).unwrap();
        let spec = ValidSpec::of(schedule).unwrap();
        assert_eq!(all_series(view, schedule, &spec)[0].class_name(view, &spec).as_deref(), Some("absent"));
    });
}

#[test]
fn a_run_of_many_pvcs_takes_no_more_steps_than_one_of_few() {
    let mut cluster = Cluster::new(json!({}));
    (1..1000).for_each(|number| _ = cluster.provision(&format!("data-{number}")));
    cluster.put(&schedule_key(), annotation(keys::RUN, "now"));
    let mut creates = Vec::new();
    while let Step::Write(writes) = cluster.step() {
        creates.extend((writes[0].action == Action::Create).then_some(writes.len()));
        writes.into_iter().for_each(|write| _ = cluster.put(&write.key, write.body));
    }
    assert_eq!(creates, [500, 500]);
}
