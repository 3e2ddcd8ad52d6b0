//! A PVC that has the name already. It is left alone, and counts as the result only if it was filled from the snapshot.

use snapwarden_model::{Pvc, Snapshot, Str, quantity};

use super::messages::{Refusal, Warning};
use super::{Bytes, Overrides, binding, clone};
use crate::types::View;

/// Accepts `pvc` as the restore of `snapshot`, with a warning for each of `overrides` that it differs from.
pub fn existing(view: &View, snapshot: &Snapshot, pvc: &Pvc, overrides: &Overrides) -> Result<Vec<Warning>, Refusal> {
    let key = pvc.meta.key.clone();
    // A rollback keeps a PVC's `dataSource`, which cannot be changed, and gives it another volume.
    if pvc.restores != Some(clone::data_source(snapshot, &key)) || pvc.rolled_back.is_some() {
        return Err(Refusal::OtherContents(key));
    }
    let is_older = pvc.meta.created < snapshot.meta.created;
    if pvc.restored_from.as_ref().map_or(is_older, |uid| *uid != snapshot.meta.uid) {
        return Err(Refusal::OfEarlierSnapshot(key));
    }
    if pvc.meta.is_terminating() {
        return Err(Refusal::Terminating(key));
    }
    binding::ensure_restored(view, pvc)?;
    if pvc.volume.is_none() && !pvc.is_pending() {
        return Err(Refusal::OtherContents(key));
    }
    let differs = |wanted: &Option<Str>, has: &Option<Str>| wanted.is_some() && wanted != has;
    let size = pvc.size.as_deref().and_then(quantity::stored);
    let flags = [
        ("--size", pvc.volume.is_none() && overrides.size.is_some() && overrides.size != size),
        ("--storage-class", differs(&overrides.storage_class, &pvc.storage_class)),
        ("--volume-mode", differs(&overrides.volume_mode, &pvc.volume_mode)),
        ("--access-mode", overrides.access_modes.iter().any(|mode| !pvc.access_modes.contains(mode))),
    ];
    let ignored = flags.into_iter().filter(|(_, differs)| *differs);
    Ok(ignored.map(|(flag, _)| Warning::Ignored { pvc: key.clone(), flag }).collect())
}

/// The warning for a PVC that is bound to less than `asked`.
pub fn shortfall(pvc: &Pvc, asked: Option<i64>) -> Option<Warning> {
    let capacity = pvc.size.as_ref().filter(|_| pvc.volume.is_some())?;
    let (has, asked) = (quantity::stored(capacity)?, asked?);
    (has < asked).then(|| Warning::Smaller { pvc: pvc.meta.key.clone(), has: Bytes(has), asked: Bytes(asked) })
}
