//! What differs for a PVC in another namespace than its snapshot.

use sha2::{Digest, Sha256};
use snapwarden_model::{Family, Key, Snapshot};

/// The labels and annotations by which Helm, Argo CD and Flux know an object for theirs, and so may prune it.
const OWNERSHIP_MARKS: [&str; 10] = [
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/installation-id",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
];

pub(crate) fn is_ownership_mark(key: &str, value: &str) -> bool {
    OWNERSHIP_MARKS.contains(&key) || (key == "app.kubernetes.io/managed-by" && value.eq_ignore_ascii_case("Helm"))
}

/// The snapshot that the PVC `pvc` names as its data source: `snapshot` itself or, in another namespace, its copy.
///
/// A copy's name follows from what it is for, so that a second run finds it. Its content has the same name.
pub fn data_source(snapshot: &Snapshot, pvc: &Key) -> Key {
    if pvc.namespace == snapshot.meta.key.namespace {
        return snapshot.meta.key.clone();
    }
    let hash = Sha256::digest(format!("{}/{}/{}", snapshot.meta.uid, pvc.namespace, pvc.name));
    let digits: String = hex::encode(hash).chars().take(20).collect();
    Key::snapshot(Family::Single, pvc.namespace.clone(), format!("clone-{digits}"))
}
