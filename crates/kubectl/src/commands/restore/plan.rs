//! Names each PVC, and asks the restore planner about it.

use anyhow::{Result, bail};
use serde_json::Value;
use snapwarden_diagnose::Visibility;
use snapwarden_model::{Key, Kind, Pvc, Snapshot, StorageClass, Str};
use snapwarden_plan::restore::{self, Checked, Overrides, Purpose, Refusal, Request, Stop, Warning};

use super::copy;
use crate::cluster::import::{self, Import};
use crate::cluster::source;

/// How the new PVCs are named.
#[derive(Clone, Debug)]
pub enum Naming {
    /// Like the PVC that each snapshot was taken of.
    Original,
    Exactly(Str),
    /// `PREFIX-PVC`, for the members of a group.
    Prefixed(Str),
}

#[derive(Clone, Debug)]
pub struct PvcPlan {
    pub pvc: Key,
    /// The PVC to create, or `None` if an earlier run has created it.
    pub manifest: Option<Value>,
    /// The copy of the snapshot that a PVC in another namespace is filled from.
    pub copy: Option<Import>,
    /// The size that the user asked for, or that was chosen for them.
    pub size: Option<i64>,
    /// Whether the PVC stays Pending until a pod uses it, or `None` if its class cannot be read.
    pub needs_consumer: Option<bool>,
    pub warnings: Vec<Warning>,
}

pub fn pvc_name(visibility: &Visibility, snapshot: &Snapshot, naming: &Naming) -> Result<Str, Refusal> {
    let key = &snapshot.meta.key;
    match naming {
        Naming::Original => source::pvc_name(visibility, snapshot).ok_or_else(|| Refusal::NoName(key.clone())),
        Naming::Exactly(name) => Ok(name.clone()),
        Naming::Prefixed(prefix) => {
            let name = source::pvc_name(visibility, snapshot).unwrap_or_else(|| key.name.clone());
            let joint = if prefix.ends_with(['-', '.']) { "" } else { "-" };
            Ok(format!("{prefix}{joint}{name}").into())
        }
    }
}

pub fn plan(
    visibility: &Visibility,
    snapshot: &Snapshot,
    pvc: &Key,
    overrides: &Overrides,
    is_one_of_several: bool,
) -> Checked<PvcPlan> {
    let (manifest, size, class, warnings) = match visibility.get::<Pvc>(pvc).found() {
        Some(existing) => {
            let warnings = visibility.ask(|view| restore::existing(view, snapshot, existing, overrides)).0?;
            (None, overrides.size, existing.storage_class.clone(), warnings)
        }
        None => {
            let request = Request { snapshot, pvc, purpose: Purpose::Lasting { is_one_of_several }, overrides };
            let new = visibility.ask(|view| {
                let plan = restore::plan(view, &request)?;
                let manifest =
                    import::manifest(pvc, "v1", &plan.metadata.labels, &plan.metadata.annotations, plan.spec);
                let class = plan.class.map(|class| class.meta.key.name.clone());
                Checked::Ok((Some(manifest), Some(plan.size), class, plan.warnings))
            });
            new.0?
        }
    };
    let class = class.and_then(|name| visibility.get::<StorageClass>(&Key::global(Kind::StorageClass, name)).found());
    let needs_consumer = class.map(|class| class.waits_for_consumer);
    let copy = copy::plan(visibility, snapshot, pvc)?;
    Ok(PvcPlan { pvc: pvc.clone(), manifest, copy, size, needs_consumer, warnings })
}

/// The answer of a rule that has been given all that it looked for, and so has no step left to ask for.
pub fn settled<T, Reason>(answer: Result<T, Stop<Reason>>) -> Result<T>
where
    Reason: std::error::Error + Send + Sync + 'static,
{
    match answer {
        Ok(value) => Ok(value),
        Err(Stop::Refuse(reason)) => Err((*reason).into()),
        Err(Stop::Step(step)) => bail!("the checks could not be finished; they still need {step:?}"),
    }
}
