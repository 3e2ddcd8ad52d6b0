//! The flags of a restore that change the new PVC.

use snapwarden_model::Str;

/// How the user wants the new PVC to differ from the source.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub size: Option<i64>,
    pub storage_class: Option<Str>,
    pub volume_mode: Option<Str>,
    pub access_modes: Vec<Str>,
    /// Whether the source's labels and annotations are left out.
    pub drops_metadata: bool,
}
