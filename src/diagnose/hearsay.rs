//! From a message in a status or an event back to the wait that wrote it.
//!
//! No wording is repeated here. Each wait is printed with gaps for its names, and that text is the pattern.

use crate::api::call::SecretRef;
use crate::api::{Family, Key, Kind, Str};
use crate::plan::{BadParameters, Wait};

const GAP: &str = "§";

/// Makes a wait. It must ask for the names in the order in which its message has them.
type Shape = fn(&mut Names) -> Wait;

const SHAPES: &[Shape] = &[
    |it| Wait::GaveUp { snapshot: it.key(Kind::Snapshot(it.family)), refusal: it.text() },
    |it| Wait::ClassMissing(it.class()),
    |it| Wait::NoDefaultClass { family: it.family, driver: it.text() },
    |it| Wait::ManyDefaultClasses { family: it.family, driver: it.text(), classes: it.list() },
    |it| it.wrong_driver(Kind::Pv),
    |it| it.wrong_driver(Kind::Content(it.family)),
    |it| Wait::BadParameters { class: it.class(), problem: BadParameters::Unknown(it.text()) },
    |it| Wait::BadParameters { class: it.class(), problem: BadParameters::Token { key: it.text(), token: it.text() } },
    |it| Wait::BadParameters { class: it.class(), problem: BadParameters::Name { key: it.text(), value: it.text() } },
    |it| it.half_a_pair(it.family.names().secret_parameter),
    |it| it.half_a_pair(it.family.names().list_secret_parameter),
    |it| Wait::SecretUnreadable { secret: SecretRef { namespace: it.text(), name: it.text() }, reason: it.text() },
    |it| Wait::ClaimMissing(it.claim()),
    |it| Wait::ClaimUnbound { claim: it.claim(), phase: it.text() },
    |it| Wait::FirstConsumer { claim: it.claim(), storage_class: it.key(Kind::StorageClass) },
    |it| Wait::ClaimTerminating(it.claim()),
    |it| Wait::VolumeMissing { volume: it.key(Kind::Pv), claim: it.claim() },
    |it| Wait::VolumeNotCsi { volume: it.key(Kind::Pv), claim: it.claim() },
    |it| Wait::NoVolumeHandle { volume: it.key(Kind::Pv), claim: it.claim(), reason: it.text() },
    |it| Wait::VolumeMisbound { claim: it.claim(), volume: it.key(Kind::Pv) },
    |it| Wait::NoClaims(it.text()),
    |it| Wait::NoCommonNode(it.volumes()),
    |it| Wait::NoGroupSupport(it.text()),
    |it| Wait::ContentMissing(it.content()),
    |it| Wait::ContentLost(it.content()),
    |it| Wait::ContentMismatch(it.content()),
    |it| Wait::ContentMisbound(it.content()),
    |it| Wait::ContentTerminating(it.content()),
    |it| Wait::ContentUnbound(it.content()),
    |it| Wait::Unreadable { object: it.content(), reason: it.text().to_string() },
    |it| Wait::Unreadable { object: it.class(), reason: it.text().to_string() },
    |it| Wait::Refused { purpose: it.text(), reason: it.text() },
    |it| Wait::Sidecar { driver: it.text(), content: it.content() },
    |it| Wait::NoNode(it.content()),
    |it| Wait::DriverDown(it.text()),
    |it| Wait::Cut { driver: it.text(), content: it.content() },
    |it| Wait::Readiness { content: it.content(), driver: it.text() },
    |_| Wait::CrossNamespaceRestore,
    |it| Wait::Deletion { driver: it.text(), content: it.content() },
    |it| Wait::MemberIds { driver: it.text(), content: it.content() },
    |it| Wait::Finalizers { content: it.content(), finalizers: it.list() },
    |it| Wait::Scratch { volume: it.text(), content: it.content() },
];

/// The wait that `message` is about `subject`, if it is one of ours. A driver's or another controller's words are not.
pub fn recognise(subject: &Key, message: &str) -> Option<Wait> {
    let family = subject.kind.family()?;
    SHAPES.iter().find_map(|shape| {
        let pattern = shape(&mut Names { family, rest: Vec::new().into_iter() }).to_string();
        let wait = shape(&mut Names { family, rest: fillings(&pattern, message)?.into_iter() });
        (wait.to_string() == message).then_some(wait)
    })
}

/// What `message` has where `pattern` has gaps.
fn fillings<'a>(pattern: &str, message: &'a str) -> Option<Vec<&'a str>> {
    let mut literals = pattern.split(GAP);
    let mut rest = message.strip_prefix(literals.next()?)?;
    let fill = |literal: &str| {
        let (filling, after) = if literal.is_empty() { (rest, "") } else { rest.split_once(literal)? };
        rest = after;
        Some(filling)
    };
    literals.map(fill).collect()
}

/// The names for one wait, and gaps once they run out.
struct Names<'a> {
    family: Family,
    rest: std::vec::IntoIter<&'a str>,
}

impl Names<'_> {
    fn text(&mut self) -> Str {
        self.rest.next().unwrap_or(GAP).into()
    }

    fn list(&mut self) -> Vec<Str> {
        self.text().split(", ").map(Str::from).collect()
    }

    fn key(&mut self, kind: Kind) -> Key {
        Key { kind, namespace: if kind.is_namespaced() { self.text() } else { Str::default() }, name: self.text() }
    }

    fn class(&mut self) -> Key {
        self.key(Kind::Class(self.family))
    }

    fn content(&mut self) -> Key {
        self.key(Kind::Content(self.family))
    }

    fn claim(&mut self) -> Key {
        self.key(Kind::Pvc)
    }

    fn volumes(&mut self) -> Vec<Key> {
        self.text().split(&format!(", {} ", Kind::Pv)).map(|name| Key::global(Kind::Pv, name)).collect()
    }

    fn wrong_driver(&mut self, kind: Kind) -> Wait {
        Wait::WrongDriver {
            class: self.class(),
            class_driver: self.text(),
            object: self.key(kind),
            driver: self.text(),
        }
    }

    fn half_a_pair(&mut self, stem: &'static str) -> Wait {
        Wait::BadParameters { class: self.class(), problem: BadParameters::HalfAPair(stem) }
    }
}
