//! Lets records share the strings that many of them have in common, such as finalizers and the names of classes.

use std::collections::HashSet;
use std::sync::Arc;

use snapwarden_model::record::{Variant, content, snapshot};
use snapwarden_model::{Content, Key, Record, Snapshot, Store, Str};

#[derive(Clone, Debug, Default)]
pub struct Interner(HashSet<Str>);

impl Interner {
    /// Only snapshots and contents are numerous enough to be worth it. The source record of one PVC seldom changes.
    pub fn intern_record(&mut self, record: &mut Record) {
        match record {
            Record::Snapshot(it) => {
                self.intern(it.meta.finalizers.iter_mut().chain([&mut it.meta.key.namespace]));
                self.intern(it.class.iter_mut().chain(&mut it.status.size));
                self.intern(it.source_record.as_mut().map(|source| &mut source.0));
                if let Some(marks) = &mut it.scheduled {
                    self.intern(marks.schedules.iter_mut().flat_map(|key| [&mut key.namespace, &mut key.name]));
                    self.intern(marks.pvc_uid.as_mut());
                }
                if let snapshot::Source::Pvc(pvc) = &mut it.source {
                    self.intern([&mut pvc.namespace, &mut pvc.name]);
                }
            }
            Record::Content(it) => {
                self.intern(it.meta.finalizers.iter_mut().chain([&mut it.driver, &mut it.snapshot.namespace]));
                self.intern(it.class.iter_mut().chain(&mut it.volume_mode).chain(&mut it.node));
                self.intern(it.recycle_bin.as_mut());
                self.intern(it.source_record.as_mut().map(|source| &mut source.0));
                if let content::Source::Volumes(handles) = &mut it.source {
                    self.intern(handles.iter_mut());
                }
            }
            _ => {}
        }
    }

    fn intern<'a>(&mut self, strings: impl IntoIterator<Item = &'a mut Str>) {
        for string in strings {
            if let Some(shared) = self.0.get(string) {
                *string = shared.clone();
                continue;
            }
            // Before the set would grow, it drops what nothing else uses. The spare room keeps that rare.
            if self.0.len() == self.0.capacity() {
                self.0.retain(|shared| Arc::strong_count(shared) > 1);
                self.0.reserve(self.0.len());
            }
            self.0.insert(string.clone());
        }
    }
}

/// A snapshot and its content name each other. Whichever comes second takes those strings from the first, since a set
/// entry for a string that only two records have would cost about as much as it saves.
pub(super) fn share_with_counterpart(record: &mut Record, store: &impl Store) {
    let share = |own: Option<&mut Str>, other: Option<&Str>| {
        if let Some((own, other)) = own.zip(other).filter(|(own, other)| **own == **other) {
            *own = other.clone();
        }
    };
    match record {
        Record::Snapshot(it) => {
            let key: Option<Key> = it.status.content.clone().map(|name| Key::content(it.family, name));
            let Some(content) = key.and_then(|key| store.get(&key)).and_then(Content::of) else { return };
            share(Some(&mut it.meta.key.name), Some(&content.snapshot.name));
            share(Some(&mut it.meta.uid), content.snapshot_uid.as_ref());
            share(it.status.content.as_mut(), Some(&content.meta.key.name));
        }
        Record::Content(it) => {
            let Some(snapshot) = store.get(&it.snapshot).and_then(Snapshot::of) else { return };
            share(Some(&mut it.snapshot.name), Some(&snapshot.meta.key.name));
            share(it.snapshot_uid.as_mut(), Some(&snapshot.meta.uid));
            share(Some(&mut it.meta.key.name), snapshot.status.content.as_ref());
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_strings_are_shared_and_unused_ones_are_dropped() {
        let (mut interner, mut kept, mut equal) = (Interner::default(), Str::from("gold"), Str::from("gold"));
        interner.intern([&mut kept]);
        (0..1000).for_each(|number| interner.intern([&mut Str::from(number.to_string())]));
        interner.intern([&mut equal]);
        assert!(Arc::ptr_eq(&kept, &equal));
        assert!(interner.0.len() < 8, "{}", interner.0.len());
    }
}
