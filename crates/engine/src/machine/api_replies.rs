//! Handles the API server's responses, and decides when each object is planned next.

use std::time::Duration;

use snapwarden_cache::Epoch;
use snapwarden_model::{Family, Key, Kind, Record, Store, Str, backoff};
use snapwarden_plan::{Evidence, Fetched, MemoUpdate, SecretState, Selection, ShownError, Write};

use super::in_flight::{InFlight, Purpose};
use super::refusals::SILENT_API_FAILURES;
use super::send::locks;
use super::state::Machine;
use super::task::{Timer, is_rollback_work};
use crate::queue::Priority;
use crate::{ApiError, Effect, RequestId};

/// The back-off after a request has failed. A watch event usually ends it sooner.
const FIRST_API_RETRY: Duration = Duration::from_millis(100);
const LONGEST_API_RETRY: Duration = Duration::from_secs(30);

impl Machine {
    /// `reply` is the object, as JSON.
    pub fn replied(&mut self, request_id: RequestId, reply: Result<&str, ApiError>) {
        let Some(in_flight) = self.collect(request_id) else { return };
        let succeeded = match &in_flight.purpose {
            Purpose::Get { key, uid, epoch } => self.got(&in_flight, key, uid.as_ref(), *epoch, reply),
            Purpose::Write { write, version, epoch } => self.wrote(&in_flight, write, *version, *epoch, reply),
            Purpose::List { selection, epoch } => self.listed(&in_flight, selection, *epoch, reply),
            Purpose::Secret(_) | Purpose::Call { .. } => false,
        };
        self.finish_request(&in_flight, succeeded);
    }

    pub(super) fn collect(&mut self, request_id: RequestId) -> Option<InFlight> {
        let in_flight = self.in_flight.remove(&request_id)?;
        self.requests = self.requests.saturating_sub(1);
        self.delays.request_took(self.clock.saturating_sub(in_flight.sent));
        Some(in_flight)
    }

    /// Puts a response into the cache, and returns whether the cache is now at least as new as that response.
    fn cache_reply(
        &mut self,
        key: &Key,
        uid: Option<&Str>,
        epoch: Option<Epoch>,
        reply: &Result<&str, ApiError>,
    ) -> bool {
        // A response cannot be ordered against a list that overlapped it. The watch will deliver the same change.
        if epoch.is_none() || epoch != self.cache.epoch(key.kind) {
            return false;
        }
        let (version, change) = match reply {
            Ok(json) => self.cache.absorb(key, uid, json),
            Err(ApiError::NotFound) => (None, uid.and_then(|uid| self.cache.remove_deleted(key, uid))),
            Err(_) => return false,
        };
        let is_understood = version.is_some() || self.cache.get(key).is_none_or(|held| Some(&held.meta().uid) != uid);
        if let Some(change) = change {
            self.absorb(change, Priority::Begun);
        }
        if let (Kind::Content(_), Some(version)) = (key.kind, version) {
            self.delays.content_written(key.kind, version, &self.cache, self.clock);
        }
        if let Some(work) = version.and_then(|_| self.tasks.work(key)) {
            work.memo.confirmed = version;
        }
        is_understood
    }

    fn got(
        &mut self,
        in_flight: &InFlight,
        key: &Key,
        uid: Option<&Str>,
        epoch: Option<Epoch>,
        reply: Result<&str, ApiError>,
    ) -> bool {
        // If we may not read the group, it must not hold up its member's deletion, which would then never finish.
        let is_hidden_group = in_flight.subject.kind == Kind::Snapshot(Family::Single)
            && key.kind == Kind::Snapshot(Family::Group)
            && epoch.is_none()
            && (!self.config.groups || matches!(reply, Err(ApiError::NotFound | ApiError::Refused(_))));
        let is_fetched = self.keep_for_rollback(in_flight, key, &reply) && !self.cache.is_watched(key.kind);
        if !self.cache_reply(key, uid, epoch, &reply) && !is_hidden_group && !is_fetched {
            if let Err(error) = &reply {
                self.read_failed(in_flight, &format!("read {key}"), error);
            }
            return false;
        }
        let is_unchanged = self.cache.get(&in_flight.subject).is_some_and(|it| it.meta().version == in_flight.version);
        if let Some(work) = self.work_of(in_flight).filter(|_| is_unchanged) {
            work.memo.evidence.insert(key.clone(), Evidence::Read);
        }
        true
    }

    /// A rollback reads kinds that are not watched, and more of a PVC than the cache keeps. Says whether it got an answer.
    fn keep_for_rollback(&mut self, in_flight: &InFlight, key: &Key, reply: &Result<&str, ApiError>) -> bool {
        let fetched = match reply {
            _ if !is_rollback_work(&in_flight.subject) => return false,
            Ok(json) => {
                let Ok(record) = Record::decode(key.kind, json) else { return false };
                let whole = (key.kind == Kind::Pvc).then(|| serde_json::from_str(json).ok()).flatten();
                Some(Fetched { record, json: whole.unwrap_or_default() })
            }
            Err(ApiError::NotFound) => None,
            Err(_) => return false,
        };
        self.work_of(in_flight).map(|work| work.memo.fetched.insert(key.clone(), fetched)).is_some()
    }

    fn listed(
        &mut self,
        in_flight: &InFlight,
        selection: &Selection,
        epoch: Option<Epoch>,
        reply: Result<&str, ApiError>,
    ) -> bool {
        let kind = selection.kind;
        let purpose = format!("list {}", if kind == Kind::Pvc { "PVCs" } else { kind.plural() });
        let Ok(json) = reply.inspect_err(|error| self.read_failed(in_flight, &purpose, error)) else { return false };
        if !self.cache.is_watched(kind) {
            let Some(records) = self.cache.decode_list(kind, json) else { return false };
            return self.work_of(in_flight).map(|it| it.memo.unwatched.push((selection.clone(), records))).is_some();
        }
        let is_current = epoch.is_some() && epoch == self.cache.epoch(kind);
        let Some(changes) = is_current.then(|| self.cache.absorb_list(kind, json)).flatten() else { return false };
        changes.into_iter().for_each(|change| self.absorb(change, Priority::Begun));
        self.work_of(in_flight).map(|work| work.memo.listed.push(selection.clone())).is_some()
    }

    fn wrote(
        &mut self,
        in_flight: &InFlight,
        write: &Write,
        planned_on: Option<u64>,
        epoch: Option<Epoch>,
        reply: Result<&str, ApiError>,
    ) -> bool {
        let is_cached = self.cache_reply(&write.key, write.uid.as_ref(), epoch, &reply);
        for waiting in
            locks(write).filter_map(|index_key| self.writing.remove(&index_key)).flatten().collect::<Vec<_>>()
        {
            self.wake(&waiting, Priority::Begun);
        }
        let version = self.cache.get(&write.key).map(|record| record.meta().version);
        match reply {
            // An admission webhook or an outdated CRD can silently undo a write. Without a back-off it would be
            // repeated in a tight loop.
            Ok(_) if is_cached && version.is_some() && version == planned_on => {
                self.refused(in_flight, write, "it takes the write and changes nothing".into());
            }
            Ok(_) => {
                if let Some(line) = &write.log_line {
                    tracing::info!(object = %write.key, by = %in_flight.subject, "{line}");
                }
                self.effects
                    .extend(write.events.iter().filter(|it| !it.names_a_leftover()).cloned().map(Effect::Event));
                write.events.iter().for_each(|event| self.metrics.count_event(event));
                if write.preconditions.is_some() {
                    self.independent_write_landed(in_flight, write);
                }
                write.memo_update.iter().for_each(|memo_update| self.remember(in_flight, &write.key, memo_update));
                return is_cached;
            }
            Err(ApiError::NotFound) if write.uid.is_some() => return is_cached,
            Err(error) if write.preconditions.is_some() => {
                self.independent_write_failed(in_flight, write, &error);
                return true;
            }
            Err(ApiError::Conflict) => tracing::debug!(object = %write.key, "changed meanwhile"),
            Err(error) => {
                tracing::warn!(object = %write.key, %error, "cannot {}; trying again", write.purpose);
                let lasts = self.work_of(in_flight).is_some_and(|work| work.api_failures >= SILENT_API_FAILURES);
                if lasts || matches!(error, ApiError::Refused(_)) {
                    self.refused(in_flight, write, error.to_string());
                }
                self.note_refusal(in_flight, write.purpose, &error);
            }
        }
        false
    }

    fn remember(&mut self, in_flight: &InFlight, written: &Key, memo_update: &MemoUpdate) {
        let Some(work) = self.work_of(in_flight) else { return };
        match memo_update {
            MemoUpdate::ReplyRecorded => work.memo.last_call.iter_mut().for_each(|answer| answer.recorded = true),
            MemoUpdate::ErrorWritten(message) => {
                work.memo.shown_error = Some(ShownError { message: message.clone(), written: true });
                // An older CSI result that needed no write must not replace this newer error later.
                work.memo.last_call.iter_mut().for_each(|answer| answer.recorded = true);
            }
            MemoUpdate::ErrorReplaced(message, version) => work.memo.replaced_error = Some((message.clone(), *version)),
            MemoUpdate::PvcFinalizerAdded(version) => _ = work.memo.finalized_pvcs.insert(written.clone(), *version),
            MemoUpdate::DrillStarted => {}
            MemoUpdate::RunStarted => (work.memo.created, work.memo.failed_writes) = Default::default(),
            MemoUpdate::ListedBehind(time) => work.memo.listed_behind_at = Some(*time),
            // The content's task sends the call, with the Secret that was read before the content was created.
            MemoUpdate::MarkedBeingCreated(attempt) => {
                let secrets = std::mem::take(&mut work.secrets);
                work.memo.secrets.retain(|secret, _| !secrets.contains_key(secret));
                let Some(caller) = self.tasks.work(written) else { return };
                caller.memo.attempt = Some(*attempt);
                caller.memo.secrets.extend(secrets.keys().map(|secret| (secret.clone(), SecretState::Read)));
                caller.secrets.extend(secrets);
            }
        }
    }

    /// Plans again once the last request of a step has returned. That happens at once, unless it would fail in the same
    /// way.
    pub(super) fn finish_request(&mut self, in_flight: &InFlight, succeeded: bool) {
        let (key, clock) = (&in_flight.subject, self.clock);
        let Some(work) = self.work_of(in_flight) else { return };
        let Some(running) = &mut work.step else { return };
        running.failed |= !succeeded;
        running.outstanding -= 1;
        let Some(step) = work.step.take_if(|step| step.outstanding == 0) else { return };
        if step.failed {
            work.forget_reads();
            work.api_failures = work.api_failures.saturating_add(1);
            let (slot, pause) =
                (work.slot.take(), backoff::delay(FIRST_API_RETRY, LONGEST_API_RETRY, work.api_failures));
            self.free_slot(slot);
            self.set_timer(key, Timer::ApiRetry, pause);
            self.metrics.retried(key.kind);
        } else if matches!(in_flight.purpose, Purpose::Write { .. }) {
            (work.api_failures, work.memo.refused) = (0, None);
            work.memo.unwatched.clear();
            (work.memo.fetched, work.memo.refusal) = Default::default();
        }
        self.metrics.worked(key.kind, clock.saturating_sub(step.since));
        if !step.failed || step.outdated {
            self.wake(key, Priority::Begun);
        }
    }
}
