//! The names of the Leases that elect a leader, and of their holders. The Leases are upstream's, so that the two
//! programs can follow each other as leader.

pub const CONTROLLER: &str = "snapshot-controller-leader";
pub const OPERATOR: &str = "snapwarden-operator";
pub const DRIVER_PREFIX: &str = "external-snapshotter-leader-";

/// The Lease of one driver's sidecars.
pub fn of_driver(driver: &str) -> String {
    // Only a name with capitals differs from the Go sidecar's, which the API server refuses.
    sanitise(&format!("{DRIVER_PREFIX}{driver}")).to_ascii_lowercase()
}

/// The host's name is not enough: pods on the host's network share it, and would all believe that they lead.
pub fn identity(host: &str, nonce: u64) -> String {
    sanitise(&format!("{host}-{nonce:016x}"))
}

/// Whether a holder has the shape that [`identity`] gives. Upstream's is the host's name alone.
pub fn is_our_identity(holder: &str) -> bool {
    holder.rsplit_once('-').is_some_and(|(_, nonce)| nonce.len() == 16 && nonce.bytes().all(|b| b.is_ascii_hexdigit()))
}

fn sanitise(text: &str) -> String {
    let text = text.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    if text.ends_with('-') { text + "X" } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_the_go_programs_and_always_valid() {
        assert_eq!(of_driver("hostpath.csi.k8s.io"), "external-snapshotter-leader-hostpath-csi-k8s-io");
        assert_eq!(of_driver("Acme_SAN."), "external-snapshotter-leader-acme-san-x");
        assert_eq!(identity("node.example", 255), "node-example-00000000000000ff");
        assert!(is_our_identity(&identity("node.example", 255)) && !is_our_identity("ebs-csi-6d4cf56db6-x2x9k"));
    }
}
