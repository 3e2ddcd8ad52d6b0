//! The `spec.csi` of a PV, whether it has one or was migrated from an in-tree plugin.

use crate::Str;

#[derive(Clone, Debug)]
pub struct CsiVolume {
    pub driver: Str,
    pub handle: Str,
    pub fs_type: Option<Str>,
}
