//! `files`, `cp`, `diff` and `exec`, as a tenant with `edit` in a `restricted` namespace.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Child, Command, Stdio};
use std::thread::scope;
use std::time::Duration;

use serde_json::{Value, json};
use testbed::node::Site;
use testbed::{Kind, Output, until, until_within};

const FILL: &str = r#"cd /data; mkdir etc odd; echo v1 > etc/app.conf; echo same > etc/same; echo one > etc/edited
chmod 750 etc/app.conf; touch -d '2020-02-03 04:05:06' etc/app.conf; ln -s /etc/passwd odd/outside
echo odd > "odd/$(printf -- '-new\nline\033[2J\377')"; head -c 3000000 /dev/urandom > odd/large; ln odd/large odd/twin"#;
const ODD_NAME: &[u8] = b"-new\nline\x1b[2J\xff";

/// The pod `app`, with a toleration, on the PVC `data`, and the snapshot `monday` of that.
fn with_snapshot() -> Option<Site> {
    let site = Site::new()?;
    site.claim("data", "shop");
    let mut spec = site.pod_spec(&["data"], "");
    spec["tolerations"] = json!([{"key": "storage", "operator": "Exists"}]);
    site.create(Kind::Pod, "app", json!({"spec": spec}));
    site.pod_ready("app");
    site.sh("app", FILL).success();
    root_only_folder(&site, "lost+found");
    snapshot(&site, "monday");
    Some(site)
}

fn root_only_folder(site: &Site, name: &str) {
    let folder = site.driver.volume_folder(&site.volume_handle("data")).join(name);
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("file"), "").unwrap();
    fs::set_permissions(folder, Permissions::from_mode(0o700)).unwrap();
}

fn snapshot(site: &Site, name: &str) {
    site.as_tenant(&["create", "volumesnapshot", name, "--pvc", "data", "--wait"]).success();
}

fn plugin(site: &Site, line: &str) -> Command {
    let mut command = site.cluster.kubectl_command(&site.editor().kubeconfig);
    command.arg("volumesnapshot").args(line.split(' ')).current_dir(site.folder()).env("TZ", "UTC");
    command
}

/// Runs the commands side by side, since each mostly waits for its pod.
fn run_all<const N: usize>(commands: [Command; N]) -> [Output; N] {
    scope(|scope| commands.map(|mut it| scope.spawn(move || Output::of(&mut it))).map(|it| it.join().unwrap()))
}

fn only_the_workload_is_left(site: &Site) {
    until_within(Duration::from_secs(240), "the Jobs, their pods and their copies are gone", || {
        [Kind::Job, Kind::Pod, Kind::Pvc, Kind::Volume].map(|kind| site.own(kind).len()) == [0, 1, 1, 1]
    });
}

#[track_caller]
fn says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[test]
fn a_tenant_finds_a_deleted_file_and_gets_it_back() {
    let Some(site) = with_snapshot() else { return };
    site.sh("app", "cd /data/etc; rm app.conf; echo two > edited; echo > added; touch same").success();
    root_only_folder(&site, "other-user");
    snapshot(&site, "tuesday");
    let pods = site.record(Kind::Pod);
    for (name, phase) in [("monday", "Passed"), ("tuesday", "Failed")] {
        let uid = site.get(Kind::Snapshot, name)["metadata"]["uid"].take();
        let result = json!({"phase": phase, "time": "2026-01-01T00:00:00Z", "uid": uid}).to_string();
        site.patch(Kind::Snapshot, name, json!({"metadata": {"annotations": {"snapwarden.io/check-result": result}}}));
    }

    let [listed, differs, file, all] = run_all(
        ["files monday -R", "diff monday pvc/data /etc", "cp monday:/etc/app.conf app.conf", "cp monday:/ all"]
            .map(|line| plugin(&site, line)),
    );
    let listed = listed.success();
    for line in [" 2020-02-03 04:05 etc/app.conf\n", " odd/outside -> /etc/passwd\n", r" odd/-new\nline\x1b[2J\xff"] {
        says(&listed, line);
    }
    let changes = "added   /etc/added\nremoved /etc/app.conf\nchanged /etc/edited\n";
    assert_eq!((differs.code, &*differs.stdout), (Some(1), changes), "{}", differs.stderr);
    says(&differs.stderr, "Using tuesday");
    says(&differs.stderr, "tuesday has failed its check. The newest before it that passed is monday");
    file.success();
    let (copy, volume) = (site.folder().join("app.conf"), site.driver.volume_folder(&site.volume_handle("data")));
    let found = copy.metadata().unwrap();
    assert_eq!(
        (fs::read_to_string(copy).unwrap(), found.mode() & 0o777, found.mtime()),
        ("v1\n".into(), 0o750, 1580702706)
    );
    says(&all.stderr, "lost+found is left out");
    all.success();
    for name in [OsStr::from_bytes(ODD_NAME), "large".as_ref(), "twin".as_ref()] {
        let [copied, original] =
            [site.folder().join("all"), volume.clone()].map(|it| fs::read(it.join("odd").join(name)));
        assert!(copied.unwrap() == original.unwrap(), "{name:?}");
    }
    let is_ours = |pod: &Value| pod["metadata"]["name"] != "app";
    let spec = pods.versions().into_iter().find(is_ours).unwrap()["spec"].take();
    assert_eq!(spec["containers"][0]["volumeMounts"][0]["readOnly"], true);
    assert_eq!(spec["tolerations"][0]["key"], "storage");

    site.group("nightly", "shop", None);
    site.ready(Kind::Group, "nightly");
    // Another user's folder fails each command, and a link must not show the image's files.
    let [printed, same, partial, unread, unlisted, outside] = run_all(
        [
            "cp vgs/nightly:/data/etc/edited -",
            "diff monday monday",
            "cp tuesday:/ partial",
            "diff monday tuesday",
            "files tuesday -R -o json",
            "cp monday:/odd/outside -",
        ]
        .map(|line| plugin(&site, line)),
    );
    assert_eq!([printed.success(), same.success()], ["two\n", ""]);
    assert_eq!((unread.code, &*unread.stdout), (Some(2), ""));
    says(&unlisted.stdout, r#""path": "/etc/added""#);
    for failed in [partial, unread, unlisted] {
        says(&failed.failure(), "other-user: Permission denied");
    }
    assert_eq!(outside.stdout, "");
    says(&outside.failure(), "out of the snapshot");
    assert_no_part_of(&site, "partial");
    says(&Output::of(&mut plugin(&site, "cp monday:/etc/same app.conf")).failure(), "--force");
    only_the_workload_is_left(&site);
}

fn assert_no_part_of(site: &Site, name: &str) {
    let names = Vec::from_iter(fs::read_dir(site.folder()).unwrap().map(|it| it.unwrap().file_name()));
    assert!(names.iter().all(|it| it != name && !it.as_bytes().starts_with(b".snapwarden")), "{names:?}");
}

/// Starts `exec` with a shell that has answered once.
fn shell(site: &Site, flags: &str) -> Child {
    let mut command = plugin(site, &format!("exec monday {flags} -- sh"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    writeln!(child.stdin.as_ref().unwrap(), "echo v2 >> /snapshot/etc/app.conf; xargs < /snapshot/etc/app.conf")
        .unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "v1 v2\n");
    child
}

#[test]
fn exec_changes_only_its_copy_and_nothing_is_left_however_it_ends() {
    let Some(site) = with_snapshot() else { return };
    let [mut killed, mut interrupted, mut ended] = scope(|scope| {
        let site = &site;
        ["-i --timeout=30s", "-i", "-it"]
            .map(|flags| scope.spawn(move || shell(site, flags)))
            .map(|it| it.join().unwrap())
    });
    killed.kill().unwrap();
    killed.wait().unwrap();
    Output::of(Command::new("kill").args(["-INT", &interrupted.id().to_string()])).success();
    let open_input = interrupted.stdin.take();
    assert_eq!(interrupted.wait().unwrap().code(), Some(1));
    drop(open_input);
    writeln!(ended.stdin.as_ref().unwrap(), "trap 'exit 7' EXIT").unwrap();
    assert_eq!(ended.wait().unwrap().code(), Some(7));
    assert_eq!(site.sh("app", "cat /data/etc/app.conf").success(), "v1\n");

    // `script` gives the plugin a terminal.
    let plugin = plugin(&site, "version");
    let line = format!(
        "stty rows 31 cols 97; export TERM=xterm; {kubectl} volumesnapshot cp monday:/odd/large large; \
         {kubectl} volumesnapshot exec monday -it -- sh -c 'sleep 1; stty size; exit 3'; echo status $?; stty -a",
        kubectl = plugin.get_program().display()
    );
    let mut script = Command::new("script");
    script.args(["-qec", &line, "/dev/null"]).envs(plugin.get_envs().filter_map(|(key, value)| Some((key, value?))));
    let (input, _open) = std::io::pipe().unwrap();
    let screen = Output::of(script.stdin(input).current_dir(site.folder())).success();
    [" of 2.86 MiB", "31 97", "status 3", " icanon"].iter().for_each(|part| says(&screen, part));

    let without_exec = site.tenant(&[
        ("", "pods persistentvolumeclaims events resourcequotas", "get list"),
        ("", "pods", "create patch"),
        ("apps", "*", "get list"),
        ("batch", "jobs", "*"),
        ("snapshot.storage.k8s.io", "volumesnapshots", "get list"),
    ]);
    says(&site.kubectl_as(&without_exec, &["volumesnapshot", "files", "monday"]).failure(), "pods/exec");
    only_the_workload_is_left(&site);
}

#[test]
fn a_stream_that_breaks_leaves_no_half_file() {
    let Some(site) = with_snapshot() else { return };
    // A hole takes no room, and this one is too long to be copied before the test breaks the stream.
    site.sh("app", "truncate -s 16G /data/hole").success();
    snapshot(&site, "sparse");
    for is_interrupted in [true, false] {
        let log = site.folder().join("cp.log");
        let mut cp = plugin(&site, "cp sparse:/hole copy").stderr(File::create(&log).unwrap()).spawn().unwrap();
        let is_hidden =
            |it: std::io::Result<fs::DirEntry>| it.unwrap().file_name().as_bytes().starts_with(b".snapwarden");
        until("the file is arriving", || fs::read_dir(site.folder()).unwrap().any(is_hidden));
        if is_interrupted {
            Output::of(Command::new("kill").args(["-INT", &cp.id().to_string()])).success();
        } else {
            site.kubectl(&["delete", "jobs", "--all", "--wait=false"]).success();
        }
        assert_eq!(cp.wait().unwrap().code(), Some(1));
        says(
            &fs::read_to_string(log).unwrap(),
            if is_interrupted { "interrupted" } else { "cannot copy sparse:/hole" },
        );
        assert_no_part_of(&site, "copy");
        only_the_workload_is_left(&site);
    }
}

#[test]
fn no_command_starts_on_an_available_volume_that_kubernetes_binds_to_the_copy() {
    let Some(site) = with_snapshot() else { return };
    let (name, folder) = (site.scoped("spare"), site.folder().join("spare"));
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    let spec = json!({
        "storageClassName": site.get(Kind::Pvc, "data")["spec"]["storageClassName"], "hostPath": {"path": folder},
        "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Ti"}, "persistentVolumeReclaimPolicy": "Retain",
    });
    site.create(Kind::Volume, &name, json!({"spec": spec}));
    site.wait(Kind::Volume, &name, "is Available", |it| it["status"]["phase"] == "Available");

    says(&Output::of(&mut plugin(&site, "verify monday -- touch /snapshot/written")).failure(), "was not restored");
    until_within(Duration::from_secs(240), "the Job's pods are gone", || site.own(Kind::Pod).len() == 1);
    assert!(!folder.join("written").exists());
    let kept = site.get(Kind::Volume, &name)["spec"]["claimRef"]["name"].take();
    assert!(site.get(Kind::Pvc, kept.as_str().unwrap())["metadata"]["deletionTimestamp"].is_null());
    site.delete(Kind::Volume, &name);
}
