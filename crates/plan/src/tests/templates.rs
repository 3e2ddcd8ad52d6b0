//! Secret templates.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use snapwarden_model::names;

use super::*;

/// The Secret that the controller is told to read, or the error that it shows.
fn resolved(family: Family, name: &str, namespace: &str) -> Result<(String, String), String> {
    let (mut scene, stem) = (Scene::new(Role::Standalone, family), family.names().secret_parameter);
    let key = |part| format!("csi.storage.k8s.io/{stem}-{part}");
    scene.class(family, "gold", json!({"parameters": {key("name"): name, key("namespace"): namespace}}));
    match scene.decide(&snapshot_key(family)) {
        Step::ReadSecret(secret) => Ok((secret.name.to_string(), secret.namespace.to_string())),
        Step::Wait(wait) => Err(wait.to_string()),
        step => panic!("{step:?}"),
    }
}

#[test]
fn each_family_has_its_own_tokens() {
    let single =
        resolved(Family::Single, "${volumesnapshot.name}.${volumesnapshotcontent.name}", "${volumesnapshot.namespace}");
    assert_eq!(single, Ok(("snap.snapcontent-snap-uid".into(), "team".into())));
    let group = resolved(Family::Group, "for-${volumegroupsnapshot.name}", "${volumegroupsnapshotcontent.name}");
    assert_eq!(group, Ok(("for-snap".into(), "groupsnapcontent-snap-uid".into())));
}

#[test]
fn a_bad_template_is_an_error_that_quotes_it() {
    for (name, namespace, quoted) in [
        ("a", "${volumesnapshot.name}", r#""${volumesnapshot.name}", which is not one of its tokens"#),
        ("${pvc.name}-x", "b", r#""${pvc.name}""#),
        ("${volumesnapshot.name", "b", r#""${volumesnapshot.name""#),
        ("${${volumesnapshot.name}}", "b", r#""${""#),
        ("", "b", r#""", which is not a valid name"#),
        ("a\r\n", "b", r#""a\r\n""#),
        ("a", "b.c", r#""b.c""#),
    ] {
        let error = resolved(Family::Single, name, namespace).unwrap_err();
        assert!(error.contains(quoted), "{error}");
    }
}

fn template() -> impl Strategy<Value = String> {
    r"(\$\{|\}|\$\{volumesnapshot\.name\}|\$\{volumesnapshot\.namespace\}|[a-z]{1,70}|[-./%]|\PC){0,5}"
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_template_gives_valid_names_or_one_line_of_error(name in template(), namespace in template()) {
        match resolved(Family::Single, &name, &namespace) {
            Ok((name, resolved)) => {
                prop_assert!(names::is_subdomain(&name) && names::is_label(&resolved));
                prop_assert!(!namespace.contains("snapshot.name}"), "a tenant's choice picked the namespace");
            }
            Err(error) => prop_assert!(!error.contains(char::is_control)),
        }
    }
}
