//! Every read works for any kind and any subject, and none mistakes "not watched" for "absent".

use snapwarden_model::record::Pod;
use snapwarden_model::{IndexKey, Pvc};

use super::*;

/// A scene of a controller, which watches no pods, with its subject and a pod.
fn with_a_pod() -> (Scene, Key, Key, String) {
    let pod = Key { kind: Kind::Pod, namespace: "team".into(), name: "db".into() };
    let metadata = json!({"namespace": "team", "name": "db", "uid": "u", "resourceVersion": "1"});
    let json = json!({"metadata": metadata, "spec": {"nodeName": "a"}}).to_string();
    (Scene::new(Role::Controller, Family::Single), snapshot_key(Family::Single), pod, json)
}

fn ask<T>(scene: &Scene, subject: &Key, rule: impl FnOnce(&View) -> T) -> T {
    scene.look(&scene.cache(WatchEvent::Listed), subject, |view, _| rule(view))
}

#[test]
fn a_cached_read_of_an_unwatched_kind_outranks_what_the_rules_conclude() {
    let (scene, subject, pod, _) = with_a_pod();
    let pods = || IndexKey::All { kind: Kind::Pod, namespace: "team".into() };
    let reads: [&dyn Fn(&View); 5] = [
        &|view| _ = view.get::<Pod>(&pod),
        &|view| _ = view.find::<Pod>(pods()),
        &|view| _ = view.find::<Pod>(IndexKey::Restores(subject.clone())),
        &|view| _ = view.any(pods(), |_: &Pod| true),
        &|view| _ = view.preconditions([pod.clone()].into_iter()),
    ];
    for read in reads {
        let step = scene.look(&scene.cache(WatchEvent::Listed), &subject, |view, subject| {
            read(view);
            decide(view, subject)
        });
        assert_eq!(step, Step::Wait(Wait::NotWatched(Kind::Pod)));
    }
}

#[test]
fn a_fresh_read_lasts_until_the_next_write_or_pause() {
    let (mut scene, subject, pod, json) = with_a_pod();
    let node = |view: &View| {
        let meta = &view.fresh::<Pod>(&pod)?.unwrap().meta;
        Ok(view.fresh_json(meta)?["spec"]["nodeName"].clone())
    };
    for end in [Memo::wrote, Memo::paused] {
        scene.memo(&subject).reads.fetched(&pod, Fetched::decode(&pod, &json, false));
        assert_eq!(ask(&scene, &subject, node), Ok(json!("a")));
        end(scene.memo(&subject));
        assert_eq!(ask(&scene, &subject, node), Err(Step::Get(vec![pod.clone()])));
    }
}

#[test]
fn an_object_that_no_watch_covers_is_read_once_and_not_taken_for_absent() {
    let (mut scene, subject, pod, json) = with_a_pod();
    scene.memo(&subject).reads.fetched(&pod, Fetched::decode(&pod, &json, false));
    assert_eq!(ask(&scene, &subject, |view| view.reread([&pod])), Ok(()));
    let confirmed = ask(&scene, &subject, |view| view.confirm_others([pod.clone()]));
    assert_eq!(confirmed, Err(Wait::NotWatched(Kind::Pod).into()));
}

#[test]
fn a_watched_kind_can_be_listed_too() {
    let (mut scene, subject, ..) = with_a_pod();
    let pvcs = Selection::all(Kind::Pvc, "team");
    let count = |view: &View| view.list::<Pvc>(pvcs.clone()).map(|listed| listed.len());
    assert_eq!(ask(&scene, &subject, count), Err(Step::List(pvcs.clone())));
    scene.memo(&subject).reads.listed(&pvcs, Vec::new());
    assert_eq!(ask(&scene, &subject, count), Ok(0));
}
