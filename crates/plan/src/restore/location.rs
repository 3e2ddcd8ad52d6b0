//! Keeps a new volume out of the place of an existing one.
//!
//! With a parameter such as `subDir`, the class and not the request's name says where a volume lives. A restore to a place
//! that is taken overwrites the data there, and deleting the restored PVC deletes it.

use snapwarden_model::parameter::{self, Effect, SERVER, SHARES};
use snapwarden_model::source::SourceRecord;
use snapwarden_model::{IndexKey, Key, Kind, Parameters, Pv, Pvc, Selection, StorageClass, Str};

use super::messages::{Checked, Refusal};
use super::{Purpose, Request};
use crate::resolve::parameters::{excerpt, for_driver};
use crate::types::{Flow, View};

/// Each template as NFS and SMB, external-provisioner, and EFS and JuiceFS spell it.
const PVC_NAME: [&str; 3] = ["${pvc.metadata.name}", "${pvc.name}", "${.pvc.name}"];
const PVC_NAMESPACE: [&str; 3] = ["${pvc.metadata.namespace}", "${pvc.namespace}", "${.pvc.namespace}"];
const PV_NAME: [&str; 3] = ["${pv.metadata.name}", "${pv.name}", "${.pv.name}"];

pub(super) fn ensure_own(view: &View, request: &Request, class: &StorageClass, source: &SourceRecord) -> Checked {
    match refusal(view, request, class, source) {
        None => Ok(()),
        Some(Refusal::SharedLocation { class: key, parameter, occupant, .. }) => {
            let alternatives = alternatives(view, request, class, source)?;
            Err(Refusal::SharedLocation { class: key, parameter, occupant, alternatives }.into())
        }
        Some(other) => Err(other.into()),
    }
}

fn refusal(view: &View, request: &Request, class: &StorageClass, source: &SourceRecord) -> Option<Refusal> {
    for_driver(&class.parameters).iter().find_map(|(key, value)| {
        let (class_key, parameter) = (class.meta.key.clone(), excerpt(key));
        match parameter::effect(key, value)? {
            Effect::KeepsDeleted => None,
            Effect::OtherSource => Some(Refusal::OtherSource { class: class_key, parameter }),
            Effect::Location => {
                let template = Template { class, key: parameter::plain(key), text: value.to_lowercase() };
                let occupant = template.occupant(view, request.pvc);
                let is_shared = occupant.is_some() || template.may_be_taken(view, request, source);
                // A rollback's status must not tell a tenant the name of another's PV.
                let occupant = occupant.filter(|_| matches!(request.purpose, Purpose::Lasting { .. }));
                is_shared.then(|| Refusal::SharedLocation {
                    class: class_key,
                    parameter,
                    occupant: occupant.map(|pv| pv.meta.key.clone()),
                    alternatives: Vec::new(),
                })
            }
        }
    })
}

/// The classes of the same driver that are safe for this PVC. The operator and tenants may not list classes, and know
/// only the one that an administrator has named for drills.
fn alternatives(view: &View, request: &Request, class: &StorageClass, source: &SourceRecord) -> Flow<Vec<Str>> {
    let mut others: Vec<&StorageClass> = match request.purpose {
        Purpose::Lasting { .. } => view.list(Selection::all(Kind::StorageClass, ""))?,
        Purpose::Replacement { .. } => Vec::new(),
    };
    if let Some(name) = class.drill_with.clone().filter(|name| others.iter().all(|it| it.meta.key.name != *name)) {
        others.extend(view.fresh::<StorageClass>(&Key::global(Kind::StorageClass, name))?);
    }
    others.retain(|other| other.provisioner == class.provisioner && refusal(view, request, other, source).is_none());
    Ok(others.iter().map(|other| other.meta.key.name.clone()).collect())
}

/// One parameter that says where the volumes of a class live. Letter case is ignored, as some storage does.
struct Template<'a> {
    class: &'a StorageClass,
    /// As [`parameter::plain`] spells it.
    key: String,
    text: String,
}

impl Template<'_> {
    fn has(&self, spellings: [&str; 3]) -> bool {
        spellings.iter().any(|spelling| self.text.contains(spelling))
    }

    /// A PV that has the place which the volume of `pvc` would get.
    fn occupant<'a>(&self, view: &View<'a>, pvc: &Key) -> Option<&'a Pv> {
        let expanded = expand(&self.text, pvc);
        let place = Place::of(&self.class.parameters, &expanded);
        let is_there = |pv: &&Pv| {
            let Some(csi) = pv.csi.as_ref().filter(|csi| csi.driver == self.class.provisioner) else { return false };
            // Without the provisioner's --extra-create-metadata, a driver takes the template itself for the name.
            if self.text.contains("${") && csi.handle.to_lowercase().contains(&self.text) {
                return true;
            }
            if self.has(PV_NAME) {
                return false;
            }
            let attributes = pv.location.as_deref().cloned().unwrap_or_default();
            let is_of_class = pv.storage_class.as_ref() == Some(&self.class.meta.key.name);
            // Azure Files leaves the template in the attribute. Its handle has the share, even after a rollback has
            // moved the volume to a PVC of another name.
            let value = value_of(&attributes, &self.key);
            let is_template = value.as_ref().is_some_and(|value| value.contains("${"));
            if is_template && csi.handle.to_lowercase().split('#').any(|part| part == expanded) {
                return true;
            }
            let value = value.map(|value| pv.pvc.as_ref().map(|its_pvc| expand(&value, its_pvc)).unwrap_or(value));
            match value.filter(|value| !value.contains("${") && !expanded.contains("${")) {
                Some(value) => place.overlaps(&Place::of(&attributes, &value)),
                None if is_of_class => pv.pvc.as_ref().is_none_or(|its_pvc| expand(&self.text, its_pvc) == expanded),
                // A PV that an administrator has written may have the whole path as its share.
                None => place.contains(&Place::of(&attributes, "")),
            }
        };
        view.find::<Pv>(all_pvs()).into_iter().find(is_there)
    }

    /// Whether the place can be taken although no PV shows it, or although the user may not read the PV that does.
    fn may_be_taken(&self, view: &View, request: &Request, source: &SourceRecord) -> bool {
        let (Purpose::Lasting { is_one_of_several } | Purpose::Replacement { is_one_of_several, .. }) = request.purpose;
        if self.has(PV_NAME) {
            return false;
        }
        if !self.has(PVC_NAME) {
            return is_one_of_several || !view.may_read(all_pvs());
        }
        if matches!(request.purpose, Purpose::Replacement { .. }) {
            return false;
        }
        // A volume that a rollback has moved to another PVC stays in the place of its first.
        let pvc = request.pvc;
        let neighbours: Vec<&Pvc> = view.find(IndexKey::All { kind: Kind::Pvc, namespace: pvc.namespace.clone() });
        let has_moved = |other: &&Pvc| {
            other.provisioned_for.as_ref() == Some(&pvc.name)
                && other.storage_class.as_ref() == Some(&self.class.meta.key.name)
        };
        // The source's volume can outlive its PVC, and another namespace can have a PVC of any name.
        let is_source = pvc.name == source.pvc && pvc.namespace == request.snapshot.meta.key.namespace;
        let is_doubtful = is_source || !self.has(PVC_NAMESPACE);
        neighbours.iter().any(has_moved) || (is_doubtful && !view.may_read(all_pvs()))
    }
}

/// A template that we do not know stays as it is, and so counts as the same for every PVC.
fn expand(text: &str, pvc: &Key) -> String {
    let names = PVC_NAME.map(|it| (it, &pvc.name)).into_iter().chain(PVC_NAMESPACE.map(|it| (it, &pvc.namespace)));
    names.fold(text.into(), |text, (spelling, value)| text.replace(spelling, value))
}

fn all_pvs() -> IndexKey {
    IndexKey::All { kind: Kind::Pv, namespace: Str::default() }
}

fn value_of(parameters: &Parameters, plain_key: &str) -> Option<String> {
    let found = parameters.iter().find(|(key, value)| !value.is_empty() && parameter::plain(key) == plain_key);
    found.map(|(_, value)| value.to_lowercase())
}

/// A folder on a server, or just a name.
struct Place {
    server: Option<String>,
    share: Vec<String>,
    folder: Vec<String>,
}

impl Place {
    /// `parameters` are those of a class, or the attributes of a PV.
    fn of(parameters: &Parameters, folder: &str) -> Place {
        let steps =
            |path: &str| path.split(['/', '\\']).filter(|it| !matches!(*it, "" | ".")).map(String::from).collect();
        let share = SHARES.iter().find_map(|key| value_of(parameters, key)).unwrap_or_default();
        Place { server: value_of(parameters, SERVER), share: steps(&share), folder: steps(folder) }
    }

    fn overlaps(&self, other: &Place) -> bool {
        self.contains(other) || other.contains(self)
    }

    /// Whether `other` is this place, or lies within it. A server or share that only one of them names may be the same.
    fn contains(&self, other: &Place) -> bool {
        let is_elsewhere = self.server.as_ref().zip(other.server.as_ref()).is_some_and(|(one, other)| one != other);
        let path = |place: &Place| [&place.share[..], &place.folder[..]].concat();
        let lacks_share = self.share.is_empty() || other.share.is_empty();
        let by_folder = lacks_share && !self.folder.is_empty() && other.folder.starts_with(&self.folder);
        !is_elsewhere && (by_folder || path(other).starts_with(&path(self)))
    }
}
