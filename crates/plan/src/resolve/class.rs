//! Which VolumeSnapshotClass or VolumeGroupSnapshotClass a snapshot gets: the one that it names, or else the default
//! class of its driver.

use snapwarden_model::{Class, Family, IndexKey, Key, Str};

use crate::types::{View, Wait};

pub(crate) fn named<'a>(view: &View<'a>, family: Family, name: &Str) -> Result<&'a Class, Wait> {
    let key = Key::class(family, name.clone());
    view.get(&key).ok_or(Wait::ClassMissing(key))
}

/// The default class of `driver`. It is an error if there is none, or more than one.
pub fn default<'a>(view: &View<'a>, family: Family, driver: &Str) -> Result<&'a Class, Wait> {
    let driver = driver.clone();
    match view.find::<Class>(IndexKey::DefaultClasses(family, driver.clone())).as_slice() {
        [class] => Ok(class),
        [] => Err(Wait::NoDefaultClass { family, driver }),
        several => {
            let classes = several.iter().map(|class| class.meta.key.name.clone()).collect();
            Err(Wait::ManyDefaultClasses { family, driver, classes })
        }
    }
}

/// Keeps one driver's handles and parameters from reaching another.
pub(crate) fn check_driver(class: &Class, object: &Key, driver: &Str) -> Result<(), Wait> {
    if class.driver == *driver {
        return Ok(());
    }
    let (class_driver, class) = (class.driver.clone(), class.meta.key.clone());
    Err(Wait::WrongDriver { class, class_driver, object: object.clone(), driver: driver.clone() })
}
