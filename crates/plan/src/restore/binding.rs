//! Kubernetes binds a PVC to any Available PV that fits, whatever its `dataSource` says. Nothing is restored then, and
//! deleting the PVC can delete someone else's data.

use snapwarden_model::record::PvPhase;
use snapwarden_model::{IndexKey, Kind, Meta, Pv, Pvc, StorageClass, Str};

use super::messages::Refusal;
use super::{Purpose, Request};
use crate::types::View;

/// What the binder compares with a PV.
pub(super) struct Wanted<'a> {
    pub class: &'a Str,
    pub attributes_class: Option<&'a Str>,
    pub access_modes: &'a [Str],
    pub mode: &'a str,
    pub size: i64,
}

pub(super) fn ensure_none_available(
    view: &View,
    request: &Request,
    class: Option<&StorageClass>,
    wanted: &Wanted,
) -> Result<(), Refusal> {
    // With WaitForFirstConsumer only the scheduler picks among Available PVs, and a selected node passes it over.
    let is_sure_to_provision =
        matches!(request.purpose, Purpose::Replacement { .. }) && class.is_some_and(|class| class.waits_for_consumer);
    let would_be_bound = |pv: &&Pv| {
        let Some(offer) = &pv.offer else { return false };
        let fits = offer.capacity >= wanted.size
            && wanted.access_modes.iter().all(|mode| offer.access_modes.contains(mode))
            && pv.volume_mode.as_deref().unwrap_or("Filesystem") == wanted.mode
            && offer.attributes_class.as_ref() == wanted.attributes_class
            && !pv.meta.is_terminating();
        match &pv.pvc {
            Some(reserved_for) => fits && reserved_for == request.pvc,
            None => {
                let is_of_class = pv.storage_class.as_ref() == Some(wanted.class);
                fits && is_of_class && pv.phase == PvPhase::Available && !is_sure_to_provision
            }
        }
    };
    let pvs: Vec<&Pv> = view.find(IndexKey::All { kind: Kind::Pv, namespace: Str::default() });
    pvs.into_iter().find(would_be_bound).map_or(Ok(()), |pv| Err(Refusal::AvailableVolume(pv.meta.key.clone())))
}

/// Refuses a PVC with a `dataSource` that is bound to a volume which was not made from it.
pub fn ensure_restored(view: &View, pvc: &Pvc) -> Result<(), Refusal> {
    let Some(volume) = pvc.volume_key().filter(|key| !is_named_after(&key.name, &pvc.meta.uid)) else { return Ok(()) };
    match view.get::<Pv>(&volume).is_some_and(|pv| was_provisioned_for(pv, &pvc.meta)) {
        true => Ok(()),
        false => Err(Refusal::NotRestored { pvc: pvc.meta.key.clone(), volume }),
    }
}

/// Whether a provisioner has made `pv` for this very PVC. A PV that was there before is older, or the binder marks it.
pub(crate) fn was_provisioned_for(pv: &Pv, pvc: &Meta) -> bool {
    is_named_after(&pv.meta.key.name, &pvc.uid) || (!pv.is_bound_by_controller && pv.meta.created >= pvc.created)
}

/// external-provisioner names a PV `PREFIX-UID`. With `--volume-name-uuid-length`, it keeps only the uid's first digits.
pub(crate) fn is_named_after(pv: &str, pvc_uid: &str) -> bool {
    const FEWEST_DIGITS: usize = 6;
    let digits = pv.rsplit('-').next().filter(|digits| digits.len() >= FEWEST_DIGITS);
    pv.ends_with(&format!("-{pvc_uid}")) || digits.is_some_and(|digits| pvc_uid.replace('-', "").starts_with(digits))
}
