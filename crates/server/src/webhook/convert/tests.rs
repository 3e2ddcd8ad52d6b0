use proptest::collection::{btree_map, vec};
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::json;
use snapwarden_model::Str;

use super::*;

/// No `f64` has this value.
const NANOSECONDS: i64 = 1_767_225_600_123_456_789;

fn content(version: &str, annotations: Value, status: Value) -> Value {
    let mut content = json!({
        "apiVersion": KIND.api_version(version),
        "kind": KIND.name(),
        "metadata": {"name": "content"},
        "spec": {"driver": "disk.example.com", "fieldOfALaterRelease": 1},
        "status": status,
    });
    if annotations != json!({}) {
        content["metadata"]["annotations"] = annotations;
    }
    content
}

fn to(version: &str, content: &Value) -> Result<Value, Error> {
    convert(content.as_object().unwrap().clone(), &KIND.api_version(version)).map(Value::from)
}

fn pair(name: &str) -> Value {
    json!({"volumeHandle": format!("vol-{name}"), "snapshotHandle": format!("snap-{name}")})
}

fn info(name: &str) -> Value {
    let mut info = pair(name);
    (info["creationTime"], info["readyToUse"], info["restoreSize"]) = (NANOSECONDS.into(), true.into(), 1024.into());
    info
}

fn upgraded(saved: &str, status: Value) -> Value {
    to("v1", &content("v1beta1", json!({SAVED_LIST: saved}), status)).unwrap()
}

#[test]
fn v1beta1_gets_pairs_and_the_whole_list_in_an_annotation() {
    let infos = json!([info("a"), info("b")]);
    let expected =
        content("v1beta1", json!({SAVED_LIST: infos.to_string()}), json!({PAIR_LIST: [pair("a"), pair("b")]}));
    for version in ["v1", "v1beta2"] {
        assert_eq!(to("v1beta1", &content(version, json!({}), json!({INFO_LIST: infos}))).unwrap(), expected);
    }
}

#[test]
fn v1_and_v1beta2_differ_only_in_name() {
    let [v1, v1beta2] = ["v1", "v1beta2"].map(|version| content(version, json!({}), json!({INFO_LIST: [info("a")]})));
    assert_eq!(to("v1beta2", &v1).unwrap(), v1beta2);
    assert_eq!(to("v1", &v1beta2).unwrap(), v1);
}

#[test]
fn an_edited_pair_list_wins_over_the_annotation() {
    let saved = json!([info("a"), info("b"), info("c")]).to_string();
    let recut = json!({"volumeHandle": "vol-a", "snapshotHandle": "another"});
    assert_eq!(
        upgraded(&saved, json!({PAIR_LIST: [pair("c"), recut, pair("d")]})),
        content("v1", json!({}), json!({INFO_LIST: [info("c"), recut, pair("d")]}))
    );
    assert_eq!(upgraded(&saved, json!({})), content("v1", json!({}), json!({})));
}

#[test]
fn an_annotation_that_cannot_be_read_leaves_the_pairs() {
    let mut mistyped = pair("a");
    mistyped["readyToUse"] = "yes".into();
    for saved in ["", "{}", "null", "[1]", "[{", &json!([mistyped]).to_string(), &"[".repeat(100_000)] {
        let expected = content("v1", json!({}), json!({INFO_LIST: [pair("a")]}));
        assert_eq!(upgraded(saved, json!({PAIR_LIST: [pair("a")]})), expected);
    }
}

#[test]
fn other_kinds_and_versions_are_refused() {
    let mut other = content("v1", json!({}), json!({}));
    for version in ["v1", "v2", ""] {
        assert!(matches!(to(version, &other), Err(Error::Versions { .. })), "{version}");
    }
    other["kind"] = "VolumeGroupSnapshot".into();
    assert_eq!(to("v1beta1", &other), Err(Error::Kind("VolumeGroupSnapshot".into())));
}

/// Handles are often equal, so that lists hold the same pair twice with different details.
fn members(with_details: bool) -> impl Strategy<Value = Value> {
    let handle = || of(prop_oneof!["[ab]", any::<String>()].prop_map(Str::from));
    let member = (handle(), handle(), any::<(Option<i64>, Option<bool>, Option<i64>)>()).prop_map(
        move |(volume_handle, snapshot_handle, details)| {
            let (creation_time, ready_to_use, restore_size) = if with_details { details } else { Default::default() };
            MemberInfo { volume_handle, snapshot_handle, creation_time, ready_to_use, restore_size }
        },
    );
    let field = if with_details { INFO_LIST } else { PAIR_LIST };
    of(vec(member, 0..12)).prop_map(move |list| list.map_or(json!({}), |list| json!({field: list})))
}

fn annotations() -> impl Strategy<Value = Value> {
    btree_map("[a-z]{1,5}", any::<String>(), 0..3).prop_map(|annotations| json!(annotations))
}

/// JSON of any shape, with the keys that conversion looks for.
fn any_json() -> impl Strategy<Value = Value> {
    let keys = &["annotations", SAVED_LIST, INFO_LIST, PAIR_LIST, "volumeHandle", "snapshotHandle", "creationTime"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(select(keys), inner.clone(), 0..4).prop_map(|fields| json!(fields)),
            inner.prop_map(|value| value.to_string().into()),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_trip_through_v1beta1_loses_nothing(annotations in annotations(), status in members(true)) {
        let original = content("v1", annotations, status);
        prop_assert_eq!(to("v1", &to("v1beta1", &original)?)?, original);
    }

    #[test]
    fn a_trip_from_v1beta1_adds_nothing(annotations in annotations(), status in members(false)) {
        let original = content("v1beta1", annotations, status);
        prop_assert_eq!(to("v1beta1", &to("v1beta2", &original)?)?, original);
    }

    #[test]
    fn any_json_is_converted_or_refused(metadata in any_json(), status in any_json()) {
        for (from, version) in [("v1", "v1beta1"), ("v1beta1", "v1")] {
            let mut original = content(from, json!({}), status.clone());
            original["metadata"] = metadata.clone();
            match to(version, &original) {
                Ok(converted) => prop_assert_eq!(&converted["spec"], &original["spec"]),
                Err(error) => prop_assert!(matches!(error, Error::List(_) | Error::Metadata)),
            }
        }
    }
}
