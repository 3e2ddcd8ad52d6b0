//! What a user can find out about where a snapshot came from: its content, its PVC, and the members of a group.

use snapwarden_diagnose::{Lookup, Visibility};
use snapwarden_model::{Class, Content, Key, Snapshot, Str};
use snapwarden_plan::resolve::parameters;
use snapwarden_plan::restore::SourcePvc;
use snapwarden_plan::{content_key, lineage};

/// The PVC that `snapshot` was taken of.
pub fn pvc(visibility: &Visibility, snapshot: &Snapshot) -> SourcePvc {
    visibility.ask(|view| SourcePvc::of(view, snapshot)).0.unwrap_or(SourcePvc::Unknown)
}

/// The name of that PVC. An import may have it only in the source record of its content.
pub fn pvc_name(visibility: &Visibility, snapshot: &Snapshot) -> Option<Str> {
    let recorded = || Some(pvc(visibility, snapshot).record()?.pvc).filter(|name| !name.is_empty());
    lineage::pvc_of(snapshot).map(|key| key.name).or_else(recorded)
}

/// The content that is bound to `snapshot`, if the user may read it.
pub fn content<'a>(visibility: &Visibility<'a>, snapshot: &Snapshot) -> Option<&'a Content> {
    let key = visibility.ask(|view| content_key(view, snapshot)).0;
    visibility.get::<Content>(&key).found().filter(|content| content.is_for(snapshot))
}

/// The class that an import of `content` needs. An import waits for a class that is missing, and takes nothing from
/// it but the Secret for looking the snapshot up. So it names one only if that has such a Secret, or cannot be read.
pub fn class_for_import(visibility: &Visibility, content: &Content) -> Option<Str> {
    let name = content.class.clone()?;
    let is_needed = match visibility.get::<Class>(&Key::class(content.family, name.clone())) {
        Lookup::Found(class) => parameters::list_secret(class, &content.meta.key) != Ok(None),
        Lookup::Missing => false,
        Lookup::Unknown => true,
    };
    is_needed.then_some(name)
}
