//! The `spec.csi` of a PV, whether it has one or was migrated from an in-tree plugin.

use serde::Deserialize;

use crate::Str;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CsiVolume {
    pub driver: Str,
    #[serde(rename = "volumeHandle")]
    pub handle: Str,
    pub fs_type: Option<Str>,
}
