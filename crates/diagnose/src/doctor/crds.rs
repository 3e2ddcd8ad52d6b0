//! Whether the cluster serves each kind, in a version that the controller can use.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use snapwarden_model::{Family, Kind};

use super::{Command, Finding, Severity, webhook};

/// The versions in which discovery lists each kind. A kind that it does not list has no entry.
pub type Served = BTreeMap<Kind, Vec<String>>;

/// Kinds that are installed together.
pub struct Set {
    pub kinds: &'static [Kind],
    purpose: &'static str,
    is_required: bool,
    folder: &'static str,
}

pub const SNAPSHOTS: Set = Set::of(&kinds_of(Family::Single), "snapshots", true);
pub const GROUPS: Set = Set::of(&kinds_of(Family::Group), "group snapshots", false);
pub const OPERATOR: Set = Set {
    kinds: Kind::OURS,
    purpose: "schedules and rollbacks",
    is_required: false,
    folder: "manifests/operator-crds",
};
pub const SETS: [Set; 3] = [SNAPSHOTS, GROUPS, OPERATOR];

const fn kinds_of(family: Family) -> [Kind; 3] {
    [Kind::Snapshot(family), Kind::Content(family), Kind::Class(family)]
}

impl Set {
    const fn of(kinds: &'static [Kind], purpose: &'static str, is_required: bool) -> Set {
        Set { kinds, purpose, is_required, folder: "manifests/crds" }
    }

    /// The best version that we can use and that has all of the kinds.
    pub fn version(&self, served: &Served) -> Option<&'static str> {
        let has = |kind: &Kind, version: &str| served.get(kind).is_some_and(|all| all.iter().any(|it| it == version));
        self.kinds[0].versions().iter().copied().find(|version| self.kinds.iter().all(|kind| has(kind, version)))
    }

    pub fn check(&self, served: &Served) -> Finding {
        let purpose = self.purpose;
        let finding = |severity, reason, message| {
            let advice = "Apply the CRDs, from the top of the checkout or of a release's archive.";
            Finding::new(severity, reason, message, advice, [Command::of(["apply", "-f", self.folder])])
        };
        let missing: Vec<&str> = self.kinds.iter().filter(|it| !served.contains_key(it)).map(|it| it.name()).collect();
        match self.version(served) {
            Some("v1") => Finding::ok("Served", format!("the CRDs for {purpose} are served in v1")),
            Some(version) => {
                let message = format!("the CRDs for {purpose} are served in {version}, and upstream v8.6 needs v1");
                finding(Severity::Note, "BetaVersion", message)
            }
            None if missing.len() == self.kinds.len() => {
                let severity = if self.is_required { Severity::Error } else { Severity::Note };
                finding(severity, "CRDsMissing", format!("the CRDs for {purpose} are not installed"))
            }
            None if !missing.is_empty() => finding(
                Severity::Error,
                "CRDsMissing",
                format!("the CRDs for {purpose} lack {}", missing.join(" and ")),
            ),
            None => {
                let severity = if self.is_required { Severity::Error } else { Severity::Warning };
                let needed = self.kinds[0].versions().join(" or ");
                finding(severity, "CRDsTooOld", format!("the CRDs for {purpose} are not all served in {needed}"))
            }
        }
    }
}

/// `v1beta1` group contents have other fields than later ones, so reading them without the webhook drops their members.
pub fn check_conversion(group_contents: &CustomResourceDefinition) -> Option<Finding> {
    let CustomResourceDefinition { spec, status, metadata } = group_contents;
    let is_stored = status.as_ref()?.stored_versions.as_ref()?.iter().any(|version| version == "v1beta1");
    let has_later = spec.versions.iter().any(|it| Kind::Content(Family::Group).versions().contains(&&*it.name));
    (is_stored && has_later && !webhook::is_named_by(group_contents)).then(|| {
        let message = "group contents may still be stored in v1beta1, and their CRD names no conversion webhook".into();
        let advice = "Run the conversion webhook, with the chart's webhook.enabled or the component manifests/webhook.";
        let describe = Command::of(["describe", &format!("crd/{}", metadata.name.as_deref().unwrap_or_default())]);
        Finding::new(Severity::Warning, "NoConversionWebhook", message, advice, [describe])
    })
}
