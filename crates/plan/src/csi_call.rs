//! The conditions for any CSI call: its back-off has ended, the driver is connected, and its Secret has been read.

use snapwarden_model::call::{Call, SecretRef, SnapshotIds};
use snapwarden_model::{Content, Family, Str};

use super::types::{CallRequest, Flow, SecretState, Step, View, Wait};

/// Continues once `call` could be made.
pub(super) fn prepare(view: &View, call: &Call, secret: Option<&SecretRef>) -> Flow {
    wait_until_due(view, call)?;
    read_secret(view, secret)
}

/// Continues unless `call` is backing off or the driver is down.
pub(super) fn wait_until_due(view: &View, call: &Call) -> Flow {
    if view.memo().csi.backing_off.as_ref() == Some(call) {
        return Err(Wait::Pause(call.method()).into());
    }
    match view.at.driver {
        Some(driver) if !view.at.connected => Err(Wait::DriverDown(driver.name.clone()).into()),
        _ => Ok(()),
    }
}

/// Secrets are not watched, so one that could not be read is read again after a back-off.
pub(super) fn read_secret(view: &View, secret: Option<&SecretRef>) -> Flow {
    let Some(secret) = secret else { return Ok(()) };
    let unreadable = |reason: Str| Err(Wait::SecretUnreadable { secret: secret.clone(), reason }.into());
    if !secret.is_valid() {
        return unreadable("that is not a valid namespace and name".into());
    }
    match view.memo().csi.secrets.get(secret) {
        Some(SecretState::Read) => Ok(()),
        Some(SecretState::Failed { reason, due: false }) => unreadable(reason.clone()),
        Some(SecretState::Failed { due: true, .. }) | None => Err(Step::ReadSecret(secret.clone())),
    }
}

pub(super) fn check_family(view: &View, family: Family) -> Result<(), Wait> {
    match view.at.driver {
        Some(driver) if family == Family::Group && !driver.supports_groups => {
            Err(Wait::NoGroupSupport(driver.name.clone()))
        }
        _ => Ok(()),
    }
}

/// The step that makes `call`. No other call runs meanwhile on the volumes of `content` or, for an import, on its
/// handle.
pub(super) fn request(content: &Content, call: Call, secret: Option<&SecretRef>) -> Step {
    let volumes = match &call {
        Call::ListSnapshots(stored) | Call::DeleteSnapshot(stored) if content.is_import() => {
            vec![stored.handle.clone()]
        }
        _ => content.volumes().to_vec(),
    };
    let log_line = match &call {
        Call::DeleteSnapshot(stored) => Some(describe_deletion(content, stored)),
        _ => None,
    };
    CallRequest { call, secret: secret.cloned(), volumes, log_line }.into()
}

fn describe_deletion(content: &Content, stored: &SnapshotIds) -> String {
    let what = match stored.family {
        Family::Single => format!("snapshot {}", stored.handle),
        Family::Group => format!("group snapshot {} with its {} members", stored.handle, stored.members.len()),
    };
    format!(
        "deleted {what} from the storage, because the content of {} was deleted and has the deletion policy Delete",
        content.snapshot
    )
}
