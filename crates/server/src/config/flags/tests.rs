use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use snapwarden_engine as engine;
use snapwarden_plan::{Drills, Placement, Role};

use super::*;

fn run(line: &str) -> Result<Invocation, Exit> {
    let words: Vec<_> = line.split_whitespace().map(String::from).collect();
    parse(&words, Environment { node_name: Some("near".into()), pod_namespace: Some("storage".into()) })
}

#[track_caller]
fn options(line: &str) -> Options {
    match run(line) {
        Ok(Invocation::Serve { service: Service::Snapshots(options), .. }) => *options,
        other => panic!("{line}: {:?}", other.err()),
    }
}

#[track_caller]
fn printed(line: &str) -> String {
    match run(line) {
        Ok(Invocation::Print(text)) => text,
        other => panic!("{line}: {:?}", other.err()),
    }
}

#[test]
fn without_flags_each_role_has_its_defaults() {
    for (line, role) in [
        ("snapwarden standalone", Role::Standalone),
        ("snapwarden sidecar", Role::Sidecar),
        ("snapwarden controller", Role::Controller),
        ("snapwarden operator", Role::Operator),
        ("/csi-snapshotter", Role::Sidecar),
        ("./bin/snapshot-controller", Role::Controller),
    ] {
        let options = options(line);
        assert_eq!(options.engine, engine::Config::new(role), "{line}");
        assert!(options.client.rate.is_none() && options.election.is_none() && options.http.is_none());
    }
    let webhook = run("/snapshot-conversion-webhook -tls-cert-file c -tls-private-key-file k");
    assert!(matches!(webhook, Ok(Invocation::Serve { service: Service::Webhook(options), .. }) if options.port == 443));
}

#[test]
fn flags_are_read_as_go_reads_them() {
    let options = options(
        "csi-snapshotter -timeout 5s --timeout=1m30s -snapshot-name-uuid-length -1 -snapshot-name-prefix --v \
         -extra-create-metadata=T --leader-election --leader-election=0 -csi-address=unix:///csi/csi.sock \
         --kubeconfig= --http-endpoint= --feature-gates= -v 5",
    );
    assert_eq!(options.engine.timeout, Duration::from_secs(90));
    assert_eq!(options.engine.settings.snapshot_naming.name("a-b"), "--v-a-b");
    assert!(options.engine.settings.extra_metadata);
    assert_eq!(options.driver.unwrap().socket, Path::new("/csi/csi.sock"));
    assert!(options.election.is_none() && options.http.is_none() && options.client.kubeconfig.is_none());
}

#[test]
fn reading_ends_at_the_first_argument_that_is_no_flag() {
    for (line, first) in [("--leader-election false --bogus", "false"), ("--leader-election -- --bogus", "--bogus")] {
        let Ok(Invocation::Serve { service: Service::Snapshots(options), unread, .. }) =
            run(&format!("snapshot-controller {line}"))
        else {
            panic!("{line}")
        };
        assert_eq!(options.election.unwrap().namespace.as_deref(), Some("storage"));
        assert_eq!(unread.as_deref(), Some(first));
    }
}

#[test]
fn flags_reach_the_engine() {
    let engine = options(
        "snapwarden standalone --node-deployment --enable-distributed-snapshotting --worker-threads=7 \
         --prevent-volume-mode-conversion=false --max-create-attempts=3 --restore-drills --drill-max-size=1Gi",
    )
    .engine;
    assert_eq!((engine.max_calls, engine.max_requests), (7, 32));
    assert_eq!(engine.settings.placement, Placement::Node("near".into()));
    assert_eq!(engine.settings.drills, Some(Drills { concurrency: 2, max_bytes: Some(1 << 30), ..Drills::default() }));
    assert_eq!((engine.settings.record_volume_mode, engine.settings.max_create_attempts), (false, Some(3)));

    let engine = options("snapshot-controller --enable-distributed-snapshotting --worker-threads=7").engine;
    assert_eq!((engine.max_requests, engine.settings.placement), (7, Placement::Distributed));
}

#[test]
fn gates_accumulate_and_a_named_gate_beats_its_stage() {
    let gates = |flags: &str| {
        let options = options(&format!("csi-snapshotter --leader-election {flags}"));
        (options.engine.groups, options.election.unwrap().release)
    };
    assert_eq!(gates("--feature-gates=WatchList=true"), (true, false));
    assert_eq!(gates("--feature-gates=CSIVolumeGroupSnapshot=false --feature-gates=AllAlpha=true"), (false, true));
    assert_eq!(gates("--feature-gates=CSIVolumeGroupSnapshot=true,AllBeta=false"), (true, false));
}

#[test]
fn a_newer_gate_is_accepted_and_noted_if_it_is_on() {
    let noted = |gates: &str| options(&format!("csi-snapshotter --feature-gates={gates}")).unsupported_gates;
    for gates in ["VolumeSnapshotTopology=true", "AllAlpha=true"] {
        assert_eq!(noted(gates), ["VolumeSnapshotTopology"]);
    }
    for gates in ["VolumeSnapshotTopology=false,AllAlpha=true", "EtcdRangeStream=true"] {
        assert!(noted(gates).is_empty(), "{gates}");
    }
}

#[test]
fn a_bad_command_line_has_its_exit_code_and_names_the_flag() {
    for (arguments, code, named) in [
        ("sidecar --logtostderr", 2, "--logtostderr"),
        ("sidecar --timeout=60", 2, "--timeout"),
        ("sidecar --timeout", 2, "--timeout"),
        ("sidecar --leader-election=yes", 2, "--leader-election"),
        ("sidecar --csi-address=localhost:9000", 2, "--csi-address"),
        ("sidecar --snapshot-name-uuid-length=0", 2, "--snapshot-name-uuid-length"),
        ("sidecar --groupsnapshot-name-uuid-length=33", 2, "--groupsnapshot-name-uuid-length"),
        ("sidecar --snapshot-name-prefix=", 2, "--snapshot-name-prefix"),
        ("sidecar --worker-threads=0", 2, "--worker-threads"),
        ("sidecar --kube-api-qps=NaN", 2, "--kube-api-qps"),
        ("sidecar --min-driver-version=latest", 2, "--min-driver-version"),
        ("sidecar --http-endpoint=8080", 2, "--http-endpoint"),
        ("sidecar --restore-drills", 2, "--restore-drills"),
        ("controller --csi-address=/csi.sock", 2, "--csi-address"),
        ("controller --leader-election --leader-election-retry-period=9s", 2, "--leader-election-retry-period"),
        ("controller --leader-election --leader-election-namespace=a/b", 2, "--leader-election-namespace"),
        ("controller --feature-gates=CSIVolumeGroupSnapshot", 2, "--feature-gates"),
        ("controller --feature-gates=Teleport=true", 255, "Teleport"),
        ("controller --logging-format=xml", 1, "--logging-format"),
        ("controller --logging-format=json --vmodule=a=1", 1, "--vmodule"),
        ("sidecar --node-deployment --leader-election", 1, "--node-deployment"),
        ("sidecar --http-endpoint=:1 --metrics-address=:2", 1, "--metrics-address"),
        ("webhook --tls-cert-file=c", 255, "--tls-private-key-file"),
        ("sidekick", 2, "sidekick"),
        ("", 2, "standalone"),
    ] {
        let Err(exit) = run(&format!("snapwarden {arguments}")) else { panic!("{arguments} was accepted") };
        assert!(exit.code == code && exit.message.contains(named), "{arguments}: {exit:?}");
    }
    let nameless = parse(&["csi-snapshotter".into(), "--node-deployment".into()], Environment::default());
    assert!(matches!(nameless, Err(Exit { code: 255, message }) if message.contains("NODE_NAME")));
}

#[test]
fn help_and_version_speak_of_the_name_that_was_called() {
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(printed("/csi-snapshotter -version"), format!("/csi-snapshotter {version}\n"));
    assert_eq!(printed("snapwarden --version"), format!("snapwarden {version}\n"));
    assert!(printed("/csi-snapshotter -h").contains("Usage: csi-snapshotter [OPTIONS]"));
    assert!(printed("snapwarden help standalone").contains("--restore-drills"));
}

fn all_flags() -> Vec<String> {
    let cli = Cli::command();
    cli.get_subcommands().flat_map(|c| c.get_arguments()).filter_map(|flag| flag.get_long()).map(Into::into).collect()
}

#[test]
fn the_manual_has_every_flag() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md")).unwrap();
    let missing: Vec<_> = all_flags().into_iter().filter(|flag| !manual.contains(&format!("`--{flag}`"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

/// One argument, or a flag and its value as two.
fn argument() -> impl Strategy<Value = Vec<String>> {
    let value = "|true|0|-1|1e-320|inf|[0-9]{1,22}(\\.[0-9])?(ns|ms|s|h|Gi|Ei)?|[a-z=:,/\\[\\]-]{1,8}|\\PC{1,4}";
    let flag = || ("--?", prop::sample::select(all_flags())).prop_map(|(dashes, name)| dashes + &name);
    prop_oneof![
        6 => (flag(), value).prop_map(|(flag, value)| vec![format!("{flag}={value}")]),
        3 => (flag(), value).prop_map(|(flag, value)| vec![flag, value]),
        2 => flag().prop_map(|flag| vec![flag]),
        1 => value.prop_map(|value| vec![value]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_command_line_is_understood_or_refused_with_a_reason(
        command in "standalone|sidecar|controller|webhook|crds",
        arguments in prop::collection::vec(argument(), 0..7),
    ) {
        let line = [vec!["snapwarden".into(), command], arguments.concat()].concat();
        match parse(&line, Environment::default()) {
            Ok(Invocation::Serve { service: Service::Snapshots(options), .. }) => {
                let engine = options.engine;
                prop_assert!(engine.max_calls > 0 && !engine.timeout.is_zero() && engine.retry_start <= engine.retry_max);
            }
            Ok(_) => {}
            Err(exit) => prop_assert!([1, 2, 255].contains(&exit.code) && exit.message.contains("--"), "{exit:?}"),
        }
    }
}
