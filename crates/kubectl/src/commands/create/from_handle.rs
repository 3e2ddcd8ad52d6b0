//! `kubectl create volumesnapshot --from-handle`, which imports a snapshot of which the storage is the only record.

use anyhow::Result;
use snapwarden_diagnose::Visibility;
use snapwarden_model::text::is_active;
use snapwarden_model::{Content, Family, IndexKey, Key, Kind, Str, keys};

use crate::args::flags::{self, VolumeMode};
use crate::cluster::api::Api;
use crate::cluster::import::{Import, StoredSnapshot};
use crate::cluster::inventory::Inventory;
use crate::cluster::source;

/// The limit that the sidecar has for a driver's replies.
const MAX_HANDLE_BYTES: usize = 4096;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct FromHandle {
    /// Import the snapshot that has this id on the storage, through a new content with the policy Retain
    #[arg(long, group = "source", value_name = "HANDLE", value_parser = handle)]
    #[arg(requires = "driver", conflicts_with_all = ["before", "after"])]
    from_handle: Option<Str>,
    /// With --from-handle: the CSI driver that the snapshot belongs to
    #[arg(long, conflicts_with_all = OTHER_SOURCES, value_parser = driver)]
    driver: Option<Str>,
    /// With --from-handle: the volume mode of the snapshot's source, which a restore then may not change
    #[arg(long, conflicts_with_all = OTHER_SOURCES, value_name = "MODE", ignore_case = true)]
    volume_mode: Option<VolumeMode>,
    /// With --from-handle: the node that has the snapshot, for a driver that runs on every node
    #[arg(long, conflicts_with_all = OTHER_SOURCES, value_parser = flags::name_of(Kind::Node))]
    node: Option<Str>,
}

const OTHER_SOURCES: [&str; 2] = ["pvc", "from_content"];

impl FromHandle {
    /// The snapshot that the flags name, if they name one.
    pub fn stored(&self) -> Option<StoredSnapshot> {
        Some(StoredSnapshot::with_handle(self.driver.clone()?, self.from_handle.clone()?))
    }

    /// The import of `stored` as the snapshot `key`.
    pub fn import(&self, key: Key, mut stored: StoredSnapshot, class: Option<Str>) -> Import {
        stored.volume_mode = self.volume_mode.map(|mode| <&str>::from(mode).into()).or(stored.volume_mode);
        stored.labels.extend(self.node.clone().map(|node| (keys::NODE_LABEL.into(), node)));
        // An earlier import under the same name has left its content behind, so the name cannot follow from the flags.
        Import { class, ..Import::new(key, format!("import-{:016x}", fastrand::u64(..)), stored) }
    }
}

/// `stored` with the Secret, node and source record of a content that already has its handle, such as a retained one.
/// It also gives that content's class, if an import needs it.
pub async fn complete(api: &Api, stored: StoredSnapshot) -> Result<(StoredSnapshot, Option<Str>)> {
    let of_cluster = |visibility: &Visibility| {
        let contents = visibility.find::<Content>(&IndexKey::SnapshotHandle(Family::Single, stored.handle.clone()));
        // The content that was cut knows more than any import of it.
        let content = contents.into_iter().filter(|it| it.driver == stored.driver).min_by_key(|it| it.is_import())?;
        Some((StoredSnapshot::of(content)?, source::class_for_import(visibility, content)))
    };
    let (found, _) = Inventory::new(api, api.namespace.clone()).answer(of_cluster).await?;
    Ok(found.unwrap_or((stored, None)))
}

/// A handle is opaque. Space around it comes from copying and pasting.
fn handle(text: &str) -> Result<Str, String> {
    match text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}') {
        "" => Err("the handle is empty".into()),
        handle if handle.len() > MAX_HANDLE_BYTES => Err(format!("a handle has at most {MAX_HANDLE_BYTES} bytes")),
        handle if handle.contains(is_active) => Err("a handle is one line, without control characters".into()),
        handle => Ok(handle.into()),
    }
}

fn driver(text: &str) -> Result<Str, &'static str> {
    let is_name = |name: &&str| (1..=253).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic());
    let rule = "expected the name of a CSI driver, as `kubectl get csidrivers` lists it";
    Some(text.trim()).filter(is_name).map(Str::from).ok_or(rule)
}
