//! Which Secret goes with a call for a content. A create call always has the one that the content's annotations name.

use snapwarden_model::call::SecretRef;
use snapwarden_model::record::content::Source;
use snapwarden_model::{Content, Family};

use crate::resolve::{class, parameters};
use crate::types::{View, Wait};

/// The class's Secret for ListSnapshots. Failing that, a group, a member and a content that has no class use their own.
pub fn for_list(view: &View, content: &Content) -> Result<Option<SecretRef>, Wait> {
    let of_class = match content.class.as_ref().map(|name| class::named(view, content.family, name)) {
        Some(Ok(class)) => {
            class::check_driver(class, &content.meta.key, &content.driver)?;
            parameters::list_secret(class, &content.meta.key).map_err(|bad| bad.of(class))?
        }
        Some(Err(missing)) if content.is_import() => return Err(missing),
        Some(Err(_)) | None => None,
    };
    let was_member = content.original.as_ref().is_some_and(|it| it.volume_group_snapshot_handle.is_some());
    let in_group = content.family == Family::Group || matches!(content.source, Source::Member { .. }) || was_member;
    Ok(of_class.or_else(|| content.secret.clone().filter(|_| in_group || content.class.is_none())))
}

/// The content's own Secret for DeleteSnapshot. An import that names none uses its class's. A class that is gone, or is
/// another driver's, holds up no deletion: the driver says if it needs a Secret.
pub fn for_delete(view: &View, content: &Content) -> Result<Option<SecretRef>, Wait> {
    if content.secret.is_some() || !content.is_import() {
        return Ok(content.secret.clone());
    }
    let class = content.class.as_ref().and_then(|name| class::named(view, content.family, name).ok());
    let Some(class) = class.filter(|class| class.driver == content.driver) else { return Ok(None) };
    parameters::secret(class, &content.snapshot, &content.meta.key).map_err(|bad| bad.of(class))
}
