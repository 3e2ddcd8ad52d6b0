//! Retention keeps what restic's `forget` keeps, on generated histories.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use aes::cipher::{BlockEncrypt, KeyInit, KeyIvInit, StreamCipher};
use aes::{Aes128, Aes256};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use poly1305::Poly1305;
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use testbed::{Output, tool};

use super::*;

const HISTORIES: usize = 100;
const POLICIES: usize = 12;

/// A repository on disk. Each start of restic derives a key for half a second, so the snapshots are written directly.
struct Repository {
    folder: TempDir,
    master_key: Value,
}

impl Repository {
    fn new() -> Repository {
        let mut repository = Repository { folder: TempDir::new().unwrap(), master_key: Value::Null };
        repository.restic(&["init".into()]);
        repository.master_key = repository.restic(&["cat".into(), "masterkey".into()]);
        repository
    }

    fn restic(&self, arguments: &[String]) -> Value {
        let mut command = Command::new(tool("restic"));
        command
            .env_clear()
            .env("TZ", "UTC")
            .env("RESTIC_PASSWORD", "test")
            .env("RESTIC_REPOSITORY", self.folder.path());
        serde_json::from_str(&Output::of(command.args(["--json", "--no-cache"]).args(arguments)).success()).unwrap()
    }

    /// restic's files are a nonce, the text in AES-256-CTR, and a Poly1305-AES tag, named by their SHA-256.
    fn add_snapshot(&self, host: &str, time: &str) {
        let key =
            |path| serde_json::from_value::<ByteString>(self.master_key.pointer(path).unwrap().clone()).unwrap().0;
        let mut text = json!({"time": time, "hostname": host, "paths": ["/"]}).to_string().into_bytes();
        let nonce: [u8; 16] = Sha256::digest(&text)[..16].try_into().unwrap();
        ctr::Ctr128BE::<Aes256>::new_from_slices(&key("/encrypt"), &nonce).unwrap().apply_keystream(&mut text);
        let mut pad = nonce.into();
        Aes128::new_from_slice(&key("/mac/k")).unwrap().encrypt_block(&mut pad);
        let tag = Poly1305::new_from_slice(&[&key("/mac/r")[..], &pad].concat()).unwrap().compute_unpadded(&text);
        let file = [&nonce[..], &text, &tag].concat();
        fs::write(self.folder.path().join("snapshots").join(hex::encode(Sha256::digest(&file))), file).unwrap();
    }
}

/// The newest first, with gaps from minutes to months. All are in the past, since restic reads the real clock.
fn history(random: &mut fastrand::Rng) -> Vec<Time> {
    let mut time = time("2025-01-05T00:00:00Z") - SignedDuration::from_mins(random.i64(0..1 << 19));
    let (longest, count) = (random.usize(1..=5), [1, 2, 8, 40, 80][random.usize(..5)]);
    let earlier = |_| {
        let most = [30, 180, 1500, 15_000, 150_000][random.usize(..longest)];
        time -= SignedDuration::from_mins(random.i64(1..=most));
        time
    };
    (0..count).map(earlier).collect()
}

/// restic takes hours and days from the offset that a snapshot's time is written with.
fn local(time: Time, zone: &TimeZone) -> String {
    let time = Timestamp::from_second(time.as_second()).unwrap();
    time.display_with_offset(zone.to_offset(time)).to_string()
}

#[test]
fn retention_keeps_what_restic_keeps() {
    let (repository, mut random) = (Repository::new(), fastrand::Rng::with_seed(1));
    let mut histories = Vec::new();
    for zone in ZONES.iter().cycle().take(HISTORIES) {
        let (times, zone) = (history(&mut random), TimeZone::get(zone).unwrap());
        times.iter().for_each(|time| repository.add_snapshot(&histories.len().to_string(), &local(*time, &zone)));
        histories.push((times, zone));
    }
    for _ in 0..POLICIES {
        let retention = any_retention(&mut random, 12);
        let flag = |(rule, value): (&String, &Value)| format!("--keep-{rule}={}", value.to_string().trim_matches('"'));
        let mut arguments = Vec::from(["forget", "--dry-run", "--no-lock"].map(String::from));
        arguments.extend(retention.as_object().unwrap().iter().map(flag));
        let (groups, rules) =
            (repository.restic(&arguments), parse(json!({"retention": retention})).unwrap().retention);
        assert_eq!(groups.as_array().unwrap().len(), histories.len());
        for group in groups.as_array().unwrap() {
            let (times, zone) = &histories[group["host"].as_str().unwrap().parse::<usize>().unwrap()];
            let theirs = group["keep"].as_array().unwrap().iter().map(|it| time(it["time"].as_str().unwrap()));
            let ours = times.iter().zip(rules.apply(times, zone)).filter(|(_, kept_by)| !kept_by.is_empty());
            let ours = BTreeSet::from_iter(ours.map(|(time, _)| *time));
            assert_eq!(ours, BTreeSet::from_iter(theirs), "{retention} in {:?} of {times:?}", zone.iana_name());
        }
    }
}
