//! Takes in what has come of a request, and decides when the object is planned next.

use std::time::Duration;

use super::Machine;
use super::steps::locks;
use super::task::{Alarm, Work, doubled};
use crate::api::call::{Call, SecretRef};
use crate::api::{Family, Key, Kind, Store, Str};
use crate::cache::Epoch;
use crate::engine::queue::Priority;
use crate::engine::turns::Turn;
use crate::engine::{ApiError, Effect, Ticket};
use crate::plan::{Diagnosis, Evidence, Note, SecretState, Write};

/// The pause after the API server has failed a step. The watch usually ends it sooner.
const FIRST_SETBACK: Duration = Duration::from_millis(100);
const LONGEST_SETBACK: Duration = Duration::from_secs(30);
/// Some 13 s. After that, a failure such as that of an admission webhook that is down is shown like a refusal.
pub(super) const SETBACKS_IN_SILENCE: u32 = 7;

/// An effect whose result is yet to come.
#[derive(Debug)]
pub(super) struct Errand {
    pub subject: Key,
    pub task: u64,
    /// The version of the subject that was planned on.
    pub version: u64,
    pub sent: Duration,
    pub purpose: Purpose,
}

#[derive(Debug)]
pub(super) enum Purpose {
    /// `uid` is that of the record that the cache held at the time.
    Get {
        key: Key,
        uid: Option<Str>,
        epoch: Option<Epoch>,
    },
    /// `version` is that of the record that it was planned on.
    Write {
        write: Box<Write>,
        version: Option<u64>,
        epoch: Option<Epoch>,
    },
    ListClaims {
        epoch: Option<Epoch>,
    },
    Secret(SecretRef),
    Call {
        call: Box<Call>,
        turn: Option<Turn>,
    },
}

impl Machine {
    /// `reply` is the object, as JSON.
    pub fn replied(&mut self, ticket: Ticket, reply: Result<&str, ApiError>) {
        let Some(errand) = self.collect(ticket) else { return };
        let succeeded = match &errand.purpose {
            Purpose::Get { key, uid, epoch } => self.got(&errand, key, uid.as_ref(), *epoch, reply),
            Purpose::Write { write, version, epoch } => self.wrote(&errand, write, *version, *epoch, reply),
            Purpose::ListClaims { epoch } => self.listed_claims(&errand, *epoch, reply),
            Purpose::Secret(_) | Purpose::Call { .. } => false,
        };
        self.conclude(&errand, succeeded);
    }

    pub(super) fn collect(&mut self, ticket: Ticket) -> Option<Errand> {
        let errand = self.errands.remove(&ticket)?;
        self.requests = self.requests.saturating_sub(1);
        self.latency = (self.latency + self.clock.saturating_sub(errand.sent)) / 2;
        Some(errand)
    }

    /// The work of the task that sent `errand`, unless that task has ended.
    pub(super) fn work_of(&mut self, errand: &Errand) -> Option<&mut Work> {
        self.tasks.0.get_mut(&errand.subject).filter(|task| task.id == errand.task)?.work.as_deref_mut()
    }

    /// Lets the cache take in a reply, and says whether the cache is now as new as the API server was.
    fn take_in(&mut self, key: &Key, uid: Option<&Str>, epoch: Option<Epoch>, reply: &Result<&str, ApiError>) -> bool {
        // A reply cannot be ordered against a listing that overlapped it. The watch brings the same news.
        if epoch.is_none() || epoch != self.cache.epoch(key.kind) {
            return false;
        }
        let (version, change) = match reply {
            Ok(json) => self.cache.absorb(key, uid, json),
            Err(ApiError::NotFound) => (None, uid.and_then(|uid| self.cache.bury(key, uid))),
            Err(_) => return false,
        };
        let is_understood = version.is_some() || self.cache.get(key).is_none_or(|held| Some(&held.meta().uid) != uid);
        if let Some(change) = change {
            self.absorb(change, Priority::Begun);
        }
        if let Some(work) = version.and_then(|_| self.tasks.work(key)) {
            work.memo.confirmed = version;
        }
        is_understood
    }

    fn got(
        &mut self,
        errand: &Errand,
        key: &Key,
        uid: Option<&Str>,
        epoch: Option<Epoch>,
        reply: Result<&str, ApiError>,
    ) -> bool {
        // A member cannot be kept for a group that we may not see, or it would never go.
        let is_hidden_group = errand.subject.kind == Kind::Snapshot(Family::Single)
            && key.kind == Kind::Snapshot(Family::Group)
            && epoch.is_none()
            && (!self.config.groups || matches!(reply, Err(ApiError::NotFound | ApiError::Refused(_))));
        if !self.take_in(key, uid, epoch, &reply) && !is_hidden_group {
            if let Err(error) = &reply {
                self.read_failed(errand, &format!("read {key}"), error);
            }
            return false;
        }
        let is_unchanged = self.cache.get(&errand.subject).is_some_and(|it| it.meta().version == errand.version);
        if let Some(work) = self.work_of(errand).filter(|_| is_unchanged) {
            work.memo.evidence.insert(key.clone(), Evidence::Asked);
        }
        true
    }

    fn listed_claims(&mut self, errand: &Errand, epoch: Option<Epoch>, reply: Result<&str, ApiError>) -> bool {
        let reply = reply.inspect_err(|error| self.read_failed(errand, "list PVCs", error)).ok();
        let reply = reply.filter(|_| epoch.is_some() && epoch == self.cache.epoch(Kind::Claim));
        let Some(changes) = reply.and_then(|json| self.cache.absorb_list(Kind::Claim, json)) else { return false };
        changes.into_iter().for_each(|change| self.absorb(change, Priority::Begun));
        self.work_of(errand).map(|work| work.memo.has_listed_claims = true).is_some()
    }

    fn wrote(
        &mut self,
        errand: &Errand,
        write: &Write,
        planned_on: Option<u64>,
        epoch: Option<Epoch>,
        reply: Result<&str, ApiError>,
    ) -> bool {
        let is_taken_in = self.take_in(&write.key, write.uid.as_ref(), epoch, &reply);
        for waiting in locks(write).filter_map(|topic| self.writing.remove(&topic)).flatten().collect::<Vec<_>>() {
            self.wake(&waiting, Priority::Begun);
        }
        let version = self.cache.get(&write.key).map(|record| record.meta().version);
        match reply {
            // An admission webhook or an outdated CRD can undo a write in silence. Repeated at once, it would never end.
            Ok(_) if is_taken_in && version.is_some() && version == planned_on => {
                self.refused(errand, write, "it takes the write and changes nothing".into());
            }
            Ok(_) => {
                self.effects
                    .extend(write.notices.iter().filter(|it| !it.names_a_leftover()).cloned().map(Effect::Notice));
                write.notices.iter().for_each(|notice| self.metrics.noticed(notice));
                write.note.iter().for_each(|note| self.remember(errand, &write.key, note));
                return is_taken_in;
            }
            Err(ApiError::NotFound) if write.uid.is_some() => return is_taken_in,
            Err(ApiError::Conflict) => tracing::debug!(object = %write.key, "changed meanwhile"),
            Err(error) => {
                tracing::warn!(object = %write.key, %error, "cannot {}; trying again", write.purpose);
                let lasts = self.work_of(errand).is_some_and(|work| work.setbacks >= SETBACKS_IN_SILENCE);
                if lasts || matches!(error, ApiError::Refused(_)) {
                    self.refused(errand, write, error.to_string());
                }
            }
        }
        false
    }

    fn remember(&mut self, errand: &Errand, written: &Key, note: &Note) {
        let Some(work) = self.work_of(errand) else { return };
        match note {
            Note::Records => work.memo.answer.iter_mut().for_each(|answer| answer.recorded = true),
            Note::Diagnoses(message) => {
                work.memo.diagnosis = Some(Diagnosis { message: message.clone(), written: true });
                // An answer that needed no write of its own must not come back to replace this newer error.
                work.memo.answer.iter_mut().for_each(|answer| answer.recorded = true);
            }
            Note::Overrules(message, version) => work.memo.overruled = Some((message.clone(), *version)),
            Note::Retakes(version) => _ = work.memo.retaken.insert(written.clone(), *version),
            Note::StartsDrill => {}
            // The content makes the call, with the Secret that was read for the announcement.
            Note::Announces(attempt) => {
                let secrets = std::mem::take(&mut work.secrets);
                work.memo.secrets.retain(|secret, _| !secrets.contains_key(secret));
                let Some(caller) = self.tasks.work(written) else { return };
                caller.memo.attempt = Some(*attempt);
                caller.memo.secrets.extend(secrets.keys().map(|secret| (secret.clone(), SecretState::Read)));
                caller.secrets.extend(secrets);
            }
        }
    }

    /// Once the last errand of a step is back, plans again: at once, unless that would only fail in the same way.
    pub(super) fn conclude(&mut self, errand: &Errand, succeeded: bool) {
        let (key, clock) = (&errand.subject, self.clock);
        let Some(work) = self.work_of(errand) else { return };
        let Some(running) = &mut work.step else { return };
        running.failed |= !succeeded;
        running.outstanding -= 1;
        let Some(step) = work.step.take_if(|step| step.outstanding == 0) else { return };
        if step.failed {
            work.go_stale();
            work.setbacks = work.setbacks.saturating_add(1);
            let (turn, pause) = (work.turn.take(), doubled(FIRST_SETBACK, work.setbacks).min(LONGEST_SETBACK));
            self.give_back(turn);
            self.set_alarm(key, Alarm::Setback, pause);
            self.metrics.retried(key.kind);
        } else if matches!(errand.purpose, Purpose::Write { .. }) {
            (work.setbacks, work.memo.refused) = (0, None);
        }
        self.metrics.worked(key.kind, clock.saturating_sub(step.since));
        if !step.failed || step.outdated {
            self.wake(key, Priority::Begun);
        }
    }
}
