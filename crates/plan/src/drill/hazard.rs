//! The StorageClasses with which a drill could overwrite or delete live data, or could not clean up after itself.
//!
//! CSI has the request's name decide which volume is made, but many drivers let a parameter overrule it. The lists here
//! hold for every driver, because forks and renamed drivers keep their parameters. Skipping a drill is the cheaper
//! mistake.

use snapwarden_model::{Parameters, StorageClass, Str, keys};

use crate::resolve::parameters::{excerpt, for_driver};

/// Why a StorageClass is not drilled with. The text follows the name of the class.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Hazard {
    #[error("has the reclaim policy Retain")]
    Retain,
    #[error("has the parameter {0:?}, which pins where a volume lives or what it is called")]
    Pins(Str),
    #[error("has a template over the PVC or PV in the parameter {0:?}")]
    Template(Str),
    #[error("has the parameter {0:?}, which tells the driver to keep deleted volumes")]
    Keeps(Str),
    #[error("has the parameter {0:?}, which fills a volume from another source than the snapshot")]
    OtherSource(Str),
}

/// How external-provisioner and most drivers start a template, and how EFS and JuiceFS do.
const TEMPLATES: [&str; 4] = ["${pvc.", "${pv.", "${.pvc.", "${.pv."];

/// The parameters come first, since no annotation makes them safe.
pub(super) fn of_class(class: &StorageClass) -> Option<Hazard> {
    of_parameters(&for_driver(&class.parameters)).or_else(|| of_policy(class))
}

/// An admin lifts this rule, and only this one, by naming the class as the one to drill itself with.
pub(super) fn of_policy(class: &StorageClass) -> Option<Hazard> {
    (class.retains && class.drill_with.as_ref() != Some(&class.meta.key.name)).then_some(Hazard::Retain)
}

/// `parameters` are those that go to the driver.
pub(super) fn of_parameters(parameters: &Parameters) -> Option<Hazard> {
    // Drivers take an empty value for none.
    parameters.iter().filter(|(_, value)| !value.is_empty()).find_map(|(key, value)| of_parameter(key, value))
}

/// A parameter with which a restore to a PVC of a new name could land in another volume, or ignore the snapshot.
pub(crate) fn shared_location(parameters: &Parameters) -> Option<Str> {
    // A template with the name of the PVC or PV gives each volume a place of its own.
    let is_fixed = |value: &str| !value.is_empty() && !value.to_lowercase().contains(".name}");
    let mut fixed = parameters.iter().filter(|(key, value)| is_fixed(value) && !key.starts_with(keys::RESERVED_PREFIX));
    fixed.find_map(|(key, value)| match of_parameter(key, &value.replace("${", ""))? {
        Hazard::Pins(key) | Hazard::OtherSource(key) => Some(key),
        Hazard::Retain | Hazard::Template(_) | Hazard::Keeps(_) => None,
    })
}

fn of_parameter(key: &str, value: &str) -> Option<Hazard> {
    let value = value.trim().to_lowercase();
    let is_on = !matches!(&*value, "false" | "f" | "no" | "off" | "0");
    let hazard = match &*plain(key) {
        _ if TEMPLATES.iter().any(|start| value.contains(start)) => Hazard::Template,

        // NFS and SMB; Azure Files, Disk and Blob; EFS; JuiceFS; SeaweedFS.
        "subdir" | "sharename" | "diskname" | "containername" | "subpathpattern" | "pathpattern" | "path" => {
            Hazard::Pins
        }
        // HPE, and the plainest names that any other driver could choose.
        "importvolumename" | "importvol" | "volumename" | "volname" | "subdirectory" | "subpath" => Hazard::Pins,
        // Portworx.
        "purevolname" | "proxyendpoint" | "proxynfsexportpath" | "proxynfssubpath" | "proxys3bucket" => Hazard::Pins,
        // FSx for Lustre.
        "s3importpath" | "s3exportpath" => Hazard::Pins,
        // EFS; S3; IBM Storage Scale.
        "reuseaccesspoint" | "useprefix" | "existingvolume" if is_on => Hazard::Pins,
        // Alibaba NAS.
        "volumeas" if value == "sharepath" => Hazard::Pins,

        // NFS and SMB.
        "ondelete" if value != "delete" => Hazard::Keeps,
        // Alibaba NAS; Portworx.
        "archiveondelete" | "sticky" if is_on => Hazard::Keeps,
        // HPE; Alibaba NAS; FSx for OpenZFS.
        "destroyondelete" | "destroyonrm" | "deletevolume" | "skipfinalbackupondeletion" if !is_on => Hazard::Keeps,

        // Longhorn; HPE; Portworx.
        "frombackup" | "datasource" | "cloneof" | "importvolasclone" | "virtualcopyof" | "parent" => {
            Hazard::OtherSource
        }
        _ => return None,
    };
    Some(hazard(excerpt(key)))
}

/// A key without its domain, letter case and punctuation: `example.com/Sub_Dir` is `subdir`.
fn plain(key: &str) -> String {
    let name = key.rsplit('/').next().unwrap_or(key);
    name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(parameter: &str) -> Option<Hazard> {
        let (key, value) = parameter.split_once('=').unwrap();
        of_parameters(&[(key.to_owned(), value.to_owned())].into())
    }

    #[test]
    fn a_parameter_is_recognised_however_it_is_spelled() {
        type Case = (fn(Str) -> Hazard, &'static [&'static str]);
        let cases: [Case; 4] = [
            (Hazard::Pins, &["subDir=a", "SUBDIR=a", "subDir= ", "x.io/share_name=a", "dis\u{212a}Name=a"]),
            (Hazard::Template, &["subDir=${pvc.metadata.name}", "tags=a=${PV.metadata.name}", "x=${.PVC.name}"]),
            (Hazard::Keeps, &["onDelete=retain", "ondelete=Archive", "destroyOnDelete=False", "sticky=true"]),
            (Hazard::OtherSource, &["fromBackup=s3://backups"]),
        ];
        for (hazard, parameters) in cases {
            for parameter in parameters {
                assert_eq!(of(parameter), Some(hazard(parameter.split('=').next().unwrap().into())), "{parameter}");
            }
        }
    }

    #[test]
    fn a_folder_is_shared_unless_its_template_has_the_name_of_the_pvc_or_pv() {
        let shared = |value: &str| shared_location(&[("subDir".to_owned(), value.to_owned())].into()).is_some();
        assert!(shared("data") && shared("${pvc.metadata.namespace}"));
        assert!(!shared("${pvc.metadata.namespace}/${pvc.metadata.name}") && !shared("${.PV.name}") && !shared(""));
    }

    #[test]
    fn the_usual_parameters_of_real_drivers_are_no_hazard() {
        let usual = "server=nfs share=/ subDir= onDelete=Delete shareNamePrefix=a skuName=Premium_LRS fsName=a pool=a \
                     volumeNamePrefix=a fromBackup= destroyOnDelete=true sticky=false tagSpecification_1={{.PVCName}}";
        for parameter in usual.split(' ') {
            assert_eq!(of(parameter), None, "{parameter}");
        }
    }
}
