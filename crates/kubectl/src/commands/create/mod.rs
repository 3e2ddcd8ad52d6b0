//! `kubectl create volumesnapshot` and `kubectl create volumegroupsnapshot`.

mod from_handle;
mod hooks;
mod naming;
mod quiesce;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ArgGroup;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};
use snapwarden_diagnose::{Diagnosis, error};
use snapwarden_model::selector::Selector;
use snapwarden_model::{Family, Key, Kind, Snapshot, Str};
use snapwarden_plan::WaitName;

use self::from_handle::FromHandle;
use self::naming::{Name, Naming};
use self::quiesce::Quiesce;
use crate::args::flags::{self, DryRun, Writing};
use crate::args::metadata::Metadata;
use crate::args::{selector, target, typos};
use crate::cluster::api::{Api, Object};
use crate::cluster::connection::Connection;
use crate::cluster::import::StoredSnapshot;
use crate::commands::why;
use crate::output::progress::Progress;
use crate::output::{self, Output, terminal};
use crate::signals::Signals;

/// Take a snapshot of a PVC, or import one that the storage already has
#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("source").required(true), mut_args(flags::switch))]
#[command(after_help = "Examples:
  kubectl create volumesnapshot monday --pvc data --wait
  kubectl create volumesnapshot monday --pvc data --before ./freeze.sh --after ./thaw.sh --timeout 30s
  kubectl create volumesnapshot --generate-name upgrade- --pvc data --labels purpose=upgrade
  kubectl create volumesnapshot old --from-content imported-7
  kubectl create volumesnapshot old --from-handle snap-0a1b2c --driver ebs.csi.aws.com --wait
  kubectl create volumesnapshot monday --pvc data --class gold --dry-run=client -o yaml")]
pub struct Single {
    /// The PersistentVolumeClaim to take a snapshot of; for several, take a group snapshot
    #[arg(long, group = "source", value_name = "CLAIM", value_parser = flags::name_of(Kind::Pvc))]
    pvc: Option<Str>,
    /// Import this VolumeSnapshotContent, which must refer to the new snapshot
    #[arg(long, group = "source", value_name = "CONTENT", value_parser = flags::name_of(Kind::Content(Family::Single)))]
    from_content: Option<Str>,
    #[command(flatten)]
    from_handle: FromHandle,
    #[command(flatten)]
    common: Common,
}

/// Take a snapshot of several claims at one moment, or import a group that the storage already has
#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("source").required(true), mut_args(flags::switch))]
#[command(after_help = "Examples:
  kubectl create volumegroupsnapshot monday -l app=db --wait
  kubectl create volumegroupsnapshot monday -l 'app in (db,cache),!scratch' --class gold")]
pub struct Group {
    /// The labels of the PVCs, with =, ==, !=, in, notin, KEY and !KEY
    #[arg(short = 'l', long, group = "source", value_parser = selector::parse)]
    selector: Option<LabelSelector>,
    /// Import this VolumeGroupSnapshotContent, which must refer to the new group
    #[arg(long, group = "source", value_name = "CONTENT", value_parser = flags::name_of(Kind::Content(Family::Group)))]
    from_content: Option<Str>,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, clap::Args)]
struct Common {
    #[command(flatten)]
    naming: Naming,
    /// The snapshot class [default: the default class of the volume's driver]
    #[arg(long, value_parser = flags::class)]
    class: Option<Str>,
    /// Wait until it is ready to use, and show each stage and error
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    metadata: Metadata,
    #[command(flatten)]
    quiesce: Quiesce,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    output: Output,
}

enum Source {
    Pvc(Str),
    Selector(LabelSelector),
    Content(Str),
}

impl Single {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        if let Some(stored) = self.from_handle.stored() {
            return self.common.import(connection, &self.from_handle, stored).await;
        }
        let source =
            self.from_content.map(Source::Content).or(self.pvc.map(Source::Pvc)).context("no source is given")?;
        self.common.run(connection, Family::Single, source).await
    }
}

impl Group {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let source = self
            .from_content
            .map(Source::Content)
            .or(self.selector.map(Source::Selector))
            .context("no source is given")?;
        self.common.run(connection, Family::Group, source).await
    }
}

impl Common {
    async fn run(self, connection: &Connection, family: Family, source: Source) -> Result<()> {
        let dry_run = self.writing.dry_run;
        let Name { name, prefix } =
            self.naming.choose(if let Source::Pvc(pvc) = &source { Some(pvc) } else { None })?;
        if dry_run == DryRun::Client {
            let key = Key::snapshot(family, connection.namespace.clone().unwrap_or_default(), name);
            let mut manifest = self.manifest(&key, family, "v1", &source);
            // A manifest that is saved should give a new name each time that it is used.
            if let Some(prefix) = prefix {
                (manifest["metadata"]["name"], manifest["metadata"]["generateName"]) = (Value::Null, json!(prefix));
            }
            self.announce(&key, "created")?;
            return self.show(&key, &output::without_nulls(manifest));
        }
        let api = connection.open().await?;
        let key = Key::snapshot(family, api.namespace.clone(), name);
        let mut manifest = self.manifest(&key, family, api.version(key.kind).await?, &source);
        if let Some(prefix) = prefix {
            manifest["metadata"]["generateName"] = json!(prefix);
        }
        self.warn_of_typos(&api, family, &source).await;
        let object = if self.quiesce.is_wanted() && dry_run == DryRun::None {
            let mut signals = Signals::listen()?;
            let object = self.quiesce.run(&api, (&key, manifest), self.writing.timeout, &mut signals).await?;
            signals.unless_interrupted(self.finish(&api, connection, object)).await?
        } else {
            let object = api.create(&key, &manifest, dry_run == DryRun::Server).await?;
            self.finish(&api, connection, object).await?
        };
        self.show(&key, &object.json)
    }

    /// Creates a content for `stored`, and then the snapshot that binds it.
    async fn import(self, connection: &Connection, flags: &FromHandle, stored: StoredSnapshot) -> Result<()> {
        // Even a client dry run needs the namespace, because the content names it.
        let (api, dry_run) = (connection.open().await?, self.writing.dry_run);
        let (stored, class) =
            if dry_run == DryRun::Client { (stored, None) } else { from_handle::complete(&api, stored).await? };
        let key = Key::snapshot(Family::Single, api.namespace.clone(), self.naming.choose(None)?.name);
        let import = flags.import(key, stored, self.class.clone().or(class));
        let [(content_key, mut content), (key, mut snapshot)] = import.manifests("v1");
        self.metadata.apply(&mut snapshot);
        if dry_run == DryRun::Client {
            [content_key, key].into_iter().try_for_each(|key| self.announce(key, "created"))?;
        } else {
            // A name that is taken must not leave a content behind.
            api.create(key, &snapshot, true).await?;
            content = api.create(content_key, &content, dry_run == DryRun::Server).await?.json;
            self.announce(content_key, "created")?;
            let object = api.create(key, &snapshot, dry_run == DryRun::Server).await?;
            snapshot = self.finish(&api, connection, object).await?.json;
        }
        let both = output::list(vec![content, snapshot]);
        self.output.format.map_or(Ok(()), |format| format.print(&both, [content_key, key]))
    }

    /// Announces a snapshot that has just been created and, with `--wait`, follows it until it is ready.
    async fn finish(&self, api: &Api, connection: &Connection, mut object: Object) -> Result<Object> {
        let key = object.record.key().clone();
        self.announce(&key, "created")?;
        if self.wait && self.writing.dry_run == DryRun::None {
            object = follow(api, connection, object, self.writing.timeout).await?;
            self.announce(&key, "is ready to use")?;
        }
        Ok(object)
    }

    fn manifest(&self, key: &Key, family: Family, version: &str, source: &Source) -> Value {
        let source = match (source, family) {
            (Source::Pvc(name), _) => json!({"persistentVolumeClaimName": name}),
            (Source::Selector(selector), _) => json!({"selector": selector}),
            (Source::Content(name), Family::Single) => json!({"volumeSnapshotContentName": name}),
            (Source::Content(name), Family::Group) => json!({"volumeGroupSnapshotContentName": name}),
        };
        let mut manifest =
            output::manifest(key, version, json!({"source": source, family.names().class_field: self.class}));
        self.metadata.apply(&mut manifest);
        manifest
    }

    async fn warn_of_typos(&self, api: &Api, family: Family, source: &Source) {
        let source = match source {
            Source::Pvc(name) => Some(Key::pvc(api.namespace.clone(), name.clone())),
            Source::Content(name) => Some(Key::content(family, name.clone())),
            Source::Selector(labels) => {
                if let Ok(selector) = Selector::from_labels(labels.clone()) {
                    typos::warn_if_no_pvc_matches(api, &selector).await;
                }
                None
            }
        };
        for key in source.into_iter().chain(self.class.clone().map(|name| Key::class(family, name))) {
            typos::warn_if_missing(api, &key, "the snapshot waits for it").await;
        }
    }

    fn announce(&self, key: &Key, news: &str) -> Result<()> {
        if self.output.format.is_none() {
            terminal::print(format_args!("{} {news}{}", output::name(key), self.writing.dry_run.suffix()))?;
        }
        Ok(())
    }

    fn show(&self, key: &Key, object: &Value) -> Result<()> {
        self.output.format.map_or(Ok(()), |format| format.print(object, [key]))
    }
}

async fn follow(api: &Api, connection: &Connection, mut object: Object, timeout: Duration) -> Result<Object> {
    let meta = object.record.meta().clone();
    let mut progress = Progress::start(timeout);
    let mut shown = 0;
    loop {
        let snapshot = target::snapshot(&object)?;
        for stage in stages(snapshot).into_iter().skip(shown) {
            progress.say(stage);
            shown += 1;
        }
        if snapshot.is_ready() {
            return Ok(object);
        }
        if let Some(message) = error(snapshot) {
            if let gave_up @ Diagnosis::Reported(WaitName::GaveUp, _) = Diagnosis::of_error(message) {
                bail!(gave_up);
            }
            progress.say(format!("current error: {message}"));
        }
        object = match progress.next(api, &meta).await? {
            Some(next) => next,
            None => {
                let cause = why::in_short(api, &object).await.or(error(snapshot).map(ToString::to_string));
                let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
                let (timed_out, ask) = (progress.timed_out(), why::command(connection, &meta.key));
                bail!("{timed_out}{cause}. The request stands; see `{ask}`")
            }
        };
    }
}

/// The stages that `snapshot` has reached. A quick driver passes several between two looks.
fn stages(snapshot: &Snapshot) -> Vec<String> {
    let status = &snapshot.status;
    let stages = [
        Some("requested".into()),
        status.content.clone().map(|name| format!("bound to {}", Key::content(snapshot.family, name))),
        status.created.map(|time| time.strftime("cut at %F %T UTC").to_string()),
    ];
    stages.into_iter().map_while(|stage| stage).collect()
}
