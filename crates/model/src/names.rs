//! The names that are derived from other objects, and Kubernetes' rules for valid names.

use sha2::{Digest, Sha256};

use super::{Family, Key, Str};

const MEMBER_PREFIX: &str = "snapshot-";

/// The content that is made for the snapshot with this uid.
pub fn content_of(family: Family, snapshot_uid: &str) -> Key {
    Key::content(family, format!("{}{snapshot_uid}", family.names().content_prefix))
}

/// The VolumeSnapshot and the content that stand for one volume of a group.
pub fn member_of(namespace: &str, group_uid: &str, volume_handle: &str) -> (Key, Key) {
    let hash = hex::encode(Sha256::new().chain_update(group_uid).chain_update(volume_handle).finalize());
    (Key::snapshot(Family::Single, namespace, format!("{MEMBER_PREFIX}{hash}")), content_of(Family::Single, &hash))
}

/// The content that goes with this VolumeSnapshot name, if it is shaped like a member's.
pub fn content_of_member(snapshot_name: &str) -> Option<Key> {
    let hash = snapshot_name.strip_prefix(MEMBER_PREFIX)?;
    (hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| content_of(Family::Single, hash))
}

/// The name of the scratch volume of a content's drill number `serial`.
///
/// Some drivers need the `pvc-<uuid>` that external-provisioner gives, and some keep only its start. This UUID has
/// version 8 and the API server's have version 4, so it is never that of a real PVC.
pub fn scratch_volume(content_uid: &str, serial: u32) -> String {
    let hash = Sha256::digest(format!("snapwarden-drill-{content_uid}-{serial}"));
    let mut digits = hex::encode(hash).into_bytes().into_iter().map(char::from);
    let digit = |place| if place == 'x' { digits.next().unwrap_or('0') } else { place };
    "pvc-xxxxxxxx-xxxx-8xxx-8xxx-xxxxxxxxxxxx".chars().map(digit).collect()
}

/// The value of the label that a schedule puts on its snapshots: its name, shortened if a label cannot hold that.
pub fn schedule_label(schedule_name: &Str) -> Str {
    if schedule_name.len() <= 63 {
        return schedule_name.clone();
    }
    let hash = hex::encode(Sha256::digest(schedule_name.as_bytes()));
    format!("{}-{hash:.16}", shorten(schedule_name, 46)).into()
}

/// The name of a rollback's temporary PVC has this between the name of the rolled-back PVC and a hash.
pub const TEMPORARY_INFIX: &str = "-rollback-";

/// The uid of the PVC that the PV of this name was provisioned for, if external-provisioner has named it.
pub fn pvc_uid_in(pv_name: &str) -> Option<&str> {
    pv_name.strip_prefix("pvc-").filter(|uid| !uid.is_empty())
}

/// For a name that a rollback gives, such as `data-before-20260101-0930-2` with the word `before`: the name of the PVC
/// that was rolled back.
pub fn rolled_back_pvc<'a>(name: &'a str, word: &str) -> Option<&'a str> {
    let (pvc, suffix) = name.rsplit_once(&format!("-{word}-"))?;
    let lengths: Vec<usize> = suffix.split('-').map(str::len).collect();
    let is_numeric = suffix.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit());
    (is_numeric && matches!(lengths[..], [8, 4] | [8, 4, _])).then_some(pvc)
}

/// At most `length` characters from the start of a valid name, which are a valid name too.
pub fn shorten(name: &str, length: usize) -> &str {
    name.get(..length).unwrap_or(name).trim_end_matches(['.', '-'])
}

impl Key {
    /// Whether an object could have this address. References are free text, and only a valid one may go into a path.
    pub fn is_valid(&self) -> bool {
        is_subdomain(&self.name) && (!self.kind.is_namespaced() || is_label(&self.namespace))
    }
}

/// How the name that the driver sees is made from a snapshot's uid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Naming {
    pub prefix: String,
    /// Keep only this many hex digits of the uid.
    pub uid_length: Option<usize>,
}

impl Naming {
    /// The naming of `family` when no flag changes it.
    pub fn standard(family: Family) -> Naming {
        let prefix = match family {
            Family::Single => "snapshot",
            Family::Group => "groupsnapshot",
        };
        Naming { prefix: prefix.into(), uid_length: None }
    }

    pub fn name(&self, uid: &str) -> String {
        match self.uid_length {
            None => format!("{}-{uid}", self.prefix),
            Some(length) => {
                let digits: String = uid.chars().filter(|c| *c != '-').take(length).collect();
                format!("{}-{digits}", self.prefix)
            }
        }
    }
}

/// Whether `text` is a DNS-1123 label, as a namespace's name must be.
pub fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

/// Whether `text` is a DNS-1123 subdomain, as the name of every other kind that we touch must be.
pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

/// Whether `text` can be the key of an object's label.
pub fn is_label_key(text: &str) -> bool {
    text.split_once('/').map_or(is_label_word(text), |(prefix, name)| is_subdomain(prefix) && is_label_word(name))
}

/// Whether `text` can be the value of an object's label, and is not empty.
pub fn is_label_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || matches!(c, '-' | '_' | '.'))
}

fn is_dns_part(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_named_by_the_hash_of_group_and_volume() {
        let hash = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"; // SHA-256 of "abc"
        let (snapshot, content) = member_of("team", "a", "bc");
        assert_eq!(*snapshot.name, format!("snapshot-{hash}"));
        assert_eq!(*content.name, format!("snapcontent-{hash}"));
        assert_eq!(content_of_member(&snapshot.name), Some(content));
        assert_eq!(content_of_member("snapshot-nightly"), None);
    }

    #[test]
    fn a_scratch_volume_is_named_like_a_pvcs_but_with_another_uuid_version() {
        assert_eq!(scratch_volume("uid", 1), "pvc-e86ef8cb-7b33-89dd-805e-7d0311461a1f");
        assert_ne!(scratch_volume("uid", 1)[..32], scratch_volume("uid", 2)[..32]);
    }

    #[test]
    fn a_shortened_uid_loses_its_dashes_first() {
        let uid = "0123abcd-4567-89ef-0123-456789abcdef";
        assert_eq!(Naming::standard(Family::Single).name(uid), format!("snapshot-{uid}"));
        assert_eq!(Naming { prefix: "prod".into(), uid_length: Some(12) }.name(uid), "prod-0123abcd4567");
    }

    #[test]
    fn names_that_could_leave_a_path_are_not_names() {
        for text in ["", ".", "..", "a/b", "a?b", "a%2Fb", "A", "-a", "a.", "a b"] {
            assert!(!is_subdomain(text), "{text:?}");
        }
        assert!(is_subdomain("a.b-c") && !is_label("a.b-c"));
    }
}
