//! What the parameters of StorageClasses mean to real drivers, as far as they can endanger data.
//!
//! CSI has the request's name decide which volume is made, but many drivers let a parameter overrule it. The lists here
//! hold for every driver, because forks and renamed drivers keep their parameters.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It says where a volume lives, or what it is called.
    Location,
    /// It tells the driver to keep deleted volumes.
    KeepsDeleted,
    /// It fills a volume from another source than the PVC's `dataSource`.
    OtherSource,
}

/// Under these [plain](plain) keys, NFS and SMB name the server and the share that a volume's folder is in.
pub const SERVER: &str = "server";
pub const SHARES: [&str; 2] = ["share", "source"];

pub fn effect(key: &str, value: &str) -> Option<Effect> {
    // Drivers take an empty value for none.
    if value.is_empty() {
        return None;
    }
    let value = value.trim().to_lowercase();
    let is_on = !matches!(&*value, "false" | "f" | "no" | "off" | "0");
    Some(match &*plain(key) {
        // NFS and SMB; Azure Files, Disk and Blob; EFS; JuiceFS; SeaweedFS.
        "subdir" | "sharename" | "diskname" | "containername" | "subpathpattern" | "pathpattern" | "path" => {
            Effect::Location
        }
        // HPE, and the plainest names that any other driver could choose.
        "importvolumename" | "importvol" | "volumename" | "volname" | "subdirectory" | "subpath" => Effect::Location,
        // Portworx.
        "purevolname" | "proxyendpoint" | "proxynfsexportpath" | "proxynfssubpath" | "proxys3bucket" => {
            Effect::Location
        }
        // FSx for Lustre.
        "s3importpath" | "s3exportpath" => Effect::Location,
        // EFS; S3; IBM Storage Scale.
        "reuseaccesspoint" | "useprefix" | "existingvolume" if is_on => Effect::Location,
        // Alibaba NAS.
        "volumeas" if value == "sharepath" => Effect::Location,

        // NFS and SMB.
        "ondelete" if value != "delete" => Effect::KeepsDeleted,
        // Alibaba NAS; Portworx.
        "archiveondelete" | "sticky" if is_on => Effect::KeepsDeleted,
        // HPE; Alibaba NAS; FSx for OpenZFS.
        "destroyondelete" | "destroyonrm" | "deletevolume" | "skipfinalbackupondeletion" if !is_on => {
            Effect::KeepsDeleted
        }

        // Longhorn; HPE; Portworx.
        "frombackup" | "datasource" | "cloneof" | "importvolasclone" | "virtualcopyof" | "parent" => {
            Effect::OtherSource
        }
        _ => return None,
    })
}

/// Whether a parameter, or the volume attribute that echoes it, has a part in where a volume lives.
pub(crate) fn is_part_of_location(key: &str, value: &str) -> bool {
    let plain_key = plain(key);
    plain_key == SERVER || SHARES.contains(&&*plain_key) || effect(key, value) == Some(Effect::Location)
}

/// A key without its domain, letter case and punctuation: `example.com/Sub_Dir` is `subdir`.
pub fn plain(key: &str) -> String {
    let name = key.rsplit('/').next().unwrap_or(key);
    name.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect()
}
