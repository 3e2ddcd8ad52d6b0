//! What a user can see of a cluster. Unlike a controller, a user may be refused an object, and must not take that for
//! its absence.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::{Drills, Role, Settings, Situation, View};
use crate::api::record::Variant;
use crate::api::{Family, Key, Kind, Record, Store, Time, Topic};

/// A store that holds only a part of the cluster, and knows which.
pub trait Survey: Store {
    /// Whether the store's answer to `topic` is the cluster's.
    fn covers(&self, topic: &Topic) -> bool;
}

pub(super) enum Seen<'a, T> {
    Found(&'a T),
    Missing,
    Unknown,
}

impl<'a, T> Seen<'a, T> {
    pub fn found(self) -> Option<&'a T> {
        match self {
            Seen::Found(it) => Some(it),
            Seen::Missing | Seen::Unknown => None,
        }
    }
}

/// Looks into a survey, and notes every question that it could not answer.
pub struct Sight<'a> {
    survey: &'a dyn Survey,
    pub(super) now: Time,
    unseen: RefCell<BTreeSet<Topic>>,
}

impl<'a> Sight<'a> {
    pub fn new(survey: &'a dyn Survey, now: Time) -> Sight<'a> {
        Sight { survey, now, unseen: RefCell::default() }
    }

    /// What was looked for and is not covered.
    pub fn into_unseen(self) -> BTreeSet<Topic> {
        self.unseen.into_inner()
    }

    pub(super) fn record(&self, key: &Key) -> Seen<'a, Record> {
        match self.survey.get(key) {
            Some(record) => Seen::Found(record),
            None if self.sees(&Topic::Object(key.clone())) => Seen::Missing,
            None => Seen::Unknown,
        }
    }

    pub(super) fn get<T: Variant>(&self, key: &Key) -> Seen<'a, T> {
        match self.record(key) {
            Seen::Found(record) => T::of(record).map_or(Seen::Unknown, Seen::Found),
            Seen::Missing => Seen::Missing,
            Seen::Unknown => Seen::Unknown,
        }
    }

    pub(super) fn find<T: Variant>(&self, topic: &Topic) -> Vec<&'a T> {
        self.sees(topic);
        self.survey.find(topic).into_iter().filter_map(T::of).collect()
    }

    /// Applies a controller's rule. Also gives what the rule took for missing, although it was merely not seen.
    pub(super) fn ask<T>(&self, rule: impl FnOnce(&View) -> T) -> (T, Vec<Topic>) {
        let settings = Settings { drills: Some(Drills::default()), ..Settings::new(Role::Controller) };
        let at = Situation { settings: &settings, driver: None, connected: false, group_version: "v1", now: self.now };
        let view = View::fresh(at, self.survey);
        let answer = rule(&view);
        (answer, view.into_reads().into_iter().filter(|topic| !self.sees(topic)).collect())
    }

    fn sees(&self, topic: &Topic) -> bool {
        let cannot_exist = matches!(topic, Topic::Object(key) if !key.is_valid());
        let sees = cannot_exist || self.survey.covers(topic);
        if !sees {
            self.unseen.borrow_mut().insert(topic.clone());
        }
        sees
    }
}

/// The kind whose listing answers `topic`.
pub fn kind_of(topic: &Topic) -> Kind {
    match topic {
        Topic::Object(Key { kind, .. }) | Topic::Labelled { kind, .. } | Topic::All { kind, .. } => *kind,
        Topic::DefaultClasses(family, _) => Kind::Class(*family),
        Topic::Requests(_) | Topic::Members { .. } => Kind::Snapshot(Family::Single),
        Topic::GroupRequests(_) => Kind::Snapshot(Family::Group),
        Topic::Cutting(_) | Topic::Drills => Kind::Content(Family::Single),
        Topic::Handle(family, _) => Kind::Content(*family),
        Topic::Restores(_) => Kind::Claim,
        Topic::Volumes(_) => Kind::Volume,
    }
}
