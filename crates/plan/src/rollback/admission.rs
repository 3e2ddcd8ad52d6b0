//! Whether the API server would admit the PVCs that a rollback has yet to make. After the first deletion, a refusal would
//! leave the workload without its PVC.

use std::collections::BTreeSet;

use serde_json::Value;
use snapwarden_model::record::ResourceQuota;
use snapwarden_model::swap::RollbackRef;
use snapwarden_model::{IndexKey, Key, Kind, Pvc, Selection, Str, quantity};

use super::batch::all_checked;
use super::failure::{Checked, RollbackFailure};
use super::manifest::{self, Manifest};
use super::names;
use super::targets::{Bound, Target};
use crate::types::patch::delete;
use crate::types::{View, Write};

/// How the quota's admission plugin begins a refusal. It comes last, so all others have admitted the request.
const EXCEEDED_QUOTA: &str = "exceeded quota";
/// What a quota puts between a class's name and a resource.
const OF_CLASS: &str = ".storageclass.storage.k8s.io/";

/// Tries every deletion and creation of the swap as a dry run.
pub(super) fn ensure_admitted(view: &View, rollback: &RollbackRef, pairs: &[(&Target, Bound)]) -> Checked {
    let manifests = all_checked(pairs.iter().map(|(target, _)| manifest::for_target(view, target)))?;
    ensure_room_afterwards(view, &rollback.namespace, pairs.iter().map(|(target, _)| *target).zip(&manifests))?;

    let mut writes = Vec::new();
    for ((target, new), manifest) in pairs.iter().zip(manifests) {
        writes.push(delete(&new.pvc.meta, "delete the PVC that has the new volume"));
        if target.current.is_none() || target.replaced().is_some() {
            let draft = manifest.without_blocking_owners().draft(&target.key);
            writes.push(draft.set(&["spec", "volumeName"], &new.pv.meta.key.name).to("create the new PVC"));
        }
        let Some(old) = target.replaced() else { continue };
        writes.push(delete(&old.meta, "delete the old PVC"));
        if let Some((pv, key)) = target.volume.zip(names::previous_names(rollback, &target.key.name).next()) {
            let draft = Manifest::previous(rollback, &manifest::former(view, old)?).draft(&key);
            writes.push(draft.set(&["spec", "volumeName"], &pv.meta.key.name).to("create the previous PVC"));
        }
    }
    all_checked(writes.into_iter().map(|write| try_out(view, write))).map(drop)
}

fn try_out(view: &View, write: Write) -> Checked {
    let (pvc, purpose) = (write.key.clone(), write.purpose);
    match view.dry_run(write)? {
        // A dry run is counted on top of the PVCs that the swap deletes first, so we do the quota's sums ourselves.
        Err(reason) if !reason.contains(EXCEEDED_QUOTA) => {
            Err(RollbackFailure::NotAdmitted { pvc, purpose, reason }.into())
        }
        _ => Ok(()),
    }
}

/// `copies` are the specs of the temporary PVCs.
pub(super) fn ensure_room_for_copies(view: &View, namespace: &Str, copies: &[&Value]) -> Checked {
    ensure_room(view, namespace, &BTreeSet::new(), &Vec::from_iter(copies.iter().map(|spec| Usage::of_spec(spec))))
}

pub(super) fn ensure_room_afterwards<'t>(
    view: &View,
    namespace: &Str,
    targets: impl Iterator<Item = (&'t Target<'t>, &'t Manifest)>,
) -> Checked {
    let (mut deleted, mut created) = (BTreeSet::new(), Vec::new());
    for (target, manifest) in targets {
        deleted.extend([target.replaced(), target.source_pvc()].into_iter().flatten().map(|pvc| &pvc.meta.key));
        created.extend(target.replaced().map(Usage::of_pvc));
        if target.current.is_none() || target.replaced().is_some() {
            created.push(Usage { class: manifest.class(), ..Usage::of_spec(&manifest.spec) });
        }
    }
    ensure_room(view, namespace, &deleted, &created)
}

/// A quota's `status.used` lags behind deletions, so the PVCs are counted anew.
fn ensure_room(view: &View, namespace: &Str, deleted: &BTreeSet<&Key>, created: &[Usage]) -> Checked {
    let quotas: Vec<&ResourceQuota> = view.list(Selection::all(Kind::ResourceQuota, namespace))?;
    for quota in quotas {
        let pvcs: Vec<&Pvc> = view.find(IndexKey::All { kind: Kind::Pvc, namespace: namespace.clone() });
        let staying: Vec<Usage> =
            pvcs.into_iter().filter(|pvc| !deleted.contains(&pvc.meta.key)).map(Usage::of_pvc).collect();
        for (resource, limit) in &quota.hard {
            let sum = |usages: &[Usage]| {
                let counted = usages.iter().filter(|it| quota.counts_pvc(it.attributes_class.as_ref()));
                counted.map(|it| it.of(resource)).fold(0, i64::saturating_add)
            };
            let (added, allowed) = (sum(created), quantity::stored(&limit.0).or((limit.0 == "0").then_some(0)));
            let needed = added.saturating_add(sum(&staying));
            if added > 0 && allowed.is_some_and(|allowed| needed > allowed) {
                view.relist(Selection::all(Kind::Pvc, namespace))?;
                let (quota, resource) = (quota.meta.key.name.clone(), resource.clone());
                let (needed, limit) = (quantity::format(needed), limit.0.clone());
                return Err(RollbackFailure::Quota { quota, resource, needed, limit }.into());
            }
        }
    }
    Ok(())
}

/// What a quota counts of one PVC.
struct Usage {
    class: Option<Str>,
    attributes_class: Option<Str>,
    bytes: i64,
}

impl Usage {
    fn of_pvc(pvc: &Pvc) -> Usage {
        Usage {
            class: pvc.storage_class.clone(),
            attributes_class: pvc.attributes_class.clone(),
            bytes: pvc.requested_bytes().unwrap_or_default(),
        }
    }

    fn of_spec(spec: &Value) -> Usage {
        let bytes = manifest::request_in(spec).and_then(quantity::stored).unwrap_or_default();
        let name_in = |field: &str| spec[field].as_str().filter(|name| !name.is_empty()).map(Str::from);
        Usage { class: name_in("storageClassName"), attributes_class: name_in("volumeAttributesClassName"), bytes }
    }

    fn of(&self, resource: &str) -> i64 {
        let resource = match resource.split_once(OF_CLASS) {
            Some((class, _)) if self.class.as_deref() != Some(class) => return 0,
            Some((_, resource)) => resource,
            None => resource,
        };
        match resource {
            "requests.storage" => self.bytes,
            "persistentvolumeclaims" | "count/persistentvolumeclaims" => 1,
            _ => 0,
        }
    }
}
