//! How a check has ended, and the annotation that says so.

use std::time::Duration;

use jiff::SignedDuration;
use snapwarden_model::check::CheckResult;
use snapwarden_model::drill::Phase;
use snapwarden_model::text::excerpt;
use snapwarden_model::{Snapshot, Str, Time, keys, time};

use crate::job::{Exit, Progress, UNREADABLE};
use crate::types::{Patch, Write, encode, some_of};
use crate::{annotation_limit, lineage};

/// A command that has run out of time gets this long to be killed by the kubelet, which then reports the end of its log.
pub const GRACE: Duration = Duration::from_secs(20);
/// The most characters that are kept of a log, or of a message of Kubernetes.
const MAX_QUOTED_CHARS: usize = 1000;
const EXITED: &str = "the command exited with";
const TIMED_OUT: &str = "the command has not ended within";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub phase: Phase,
    pub message: String,
    restore_time: Option<SignedDuration>,
    claims: Option<Vec<Str>>,
}

impl Outcome {
    /// The check could not run, which says nothing about the snapshot.
    pub fn skipped(why: impl ToString) -> Outcome {
        Outcome::new(Phase::Skipped, why.to_string().chars().take(MAX_QUOTED_CHARS).collect())
    }

    fn new(phase: Phase, message: String) -> Outcome {
        Outcome { phase, message, restore_time: None, claims: None }
    }

    /// `None` while the check goes on. `parts` are the members of a group, or else the snapshot itself.
    pub fn of(progress: &Progress, parts: &[&Snapshot], elapsed: Duration, timeout: Duration) -> Option<Outcome> {
        let limit = || format!("{:#}", SignedDuration::try_from(timeout).unwrap_or(SignedDuration::MAX));
        match progress {
            Progress::Exited(exit) => Some(Outcome::of_exit(exit, parts, &limit())),
            Progress::NotRestored(why) => Some(Outcome { phase: Phase::Failed, ..Outcome::skipped(why) }),
            Progress::Stuck(why) => Some(Outcome::skipped(why)),
            Progress::Starting(obstacle) => (elapsed >= timeout).then(|| {
                let why: &str = obstacle.as_deref().unwrap_or("the copy was not ready");
                Outcome::skipped(format!("the command has not started within {}: {why}", limit()))
            }),
            Progress::Running(_) => (elapsed >= timeout.saturating_add(GRACE))
                .then(|| Outcome::new(Phase::Failed, format!("{TIMED_OUT} {}", limit()))),
        }
    }

    fn of_exit(exit: &Exit, parts: &[&Snapshot], limit: &str) -> Outcome {
        let (phase, mut message): (Phase, String) = match exit.code {
            Some(0) => (Phase::Passed, "the command succeeded".into()),
            Some(code) => (Phase::Failed, format!("{EXITED} {code}")),
            None => (Phase::Failed, format!("{TIMED_OUT} {limit}")),
        };
        let pvcs = |is_checked: bool| -> Vec<Str> {
            let parts = parts.iter().filter(|part| exit.snapshots.contains(&part.meta.key) == is_checked);
            parts.map(|part| lineage::pvc_of(part).map_or(part.meta.key.name.clone(), |pvc| pvc.name)).collect()
        };
        let left_out: Vec<Str> = pvcs(false);
        if !left_out.is_empty() {
            message += &format!(", without {}, which its pod does not mount", some_of(&left_out));
        }
        if phase == Phase::Failed && !exit.emptied.is_empty() {
            let volumes: String = excerpt(&exit.emptied);
            message += &format!(", with empty folders for the volumes {volumes}, whose PVCs the snapshot lacks");
        }
        let log: &str = exit.log.trim();
        if phase == Phase::Failed && !log.is_empty() {
            let start = log.char_indices().rev().nth(MAX_QUOTED_CHARS - 1).map_or(0, |(start, _)| start);
            message += &format!(": {}", log.split_at(start).1);
        }
        Outcome { phase, message, restore_time: exit.restore_time, claims: (!left_out.is_empty()).then(|| pvcs(true)) }
    }

    pub fn into_result(self, snapshot: &Snapshot, now: Time) -> CheckResult {
        CheckResult {
            phase: self.phase,
            time: time::whole_seconds(now),
            message: self.message,
            restore_seconds: self.restore_time.map(|it| it.as_secs().max(0)),
            claims: self.claims,
            generation: None,
            passed_schedule: false,
            uid: snapshot.meta.uid.clone(),
        }
    }
}

/// A result's message without the end of the log, and that log. It may hold secrets, so it must stay in its namespace.
pub(crate) fn split_log(message: &str) -> (&str, Option<&str>) {
    let may_have_log: bool = [EXITED, TIMED_OUT, UNREADABLE].iter().any(|start| message.starts_with(start));
    message.split_once(": ").filter(|_| may_have_log).map_or((message, None), |(start, log)| (start, Some(log)))
}

/// The write that stores `result`, which a user's check has had, if it is to be stored.
pub fn record(snapshot: &Snapshot, result: &CheckResult) -> Option<Write> {
    let passed_schedule: bool = snapshot.check_result.as_ref().is_some_and(|earlier| earlier.passed_schedule);
    patch(snapshot, &CheckResult { passed_schedule, ..result.clone() }).to("record the result of a check")
}

/// Retention goes by a verdict. So a check that could not run replaces none. A check of some PVCs of a group replaces
/// only a verdict about no others, unless it turns a pass into a failure.
pub(super) fn patch<'s>(snapshot: &'s Snapshot, result: &CheckResult) -> Patch<'s> {
    let covers =
        |earlier: &CheckResult| earlier.claims.as_ref().is_some_and(|all| all.iter().all(|it| result.covers(it)));
    let is_worse = |earlier: &CheckResult| result.phase == Phase::Failed && earlier.phase == Phase::Passed;
    let replaces = |earlier: &CheckResult| {
        result.is_verdict() && (result.claims.is_none() || covers(earlier) || is_worse(earlier))
    };
    let is_news: bool = snapshot.check_verdict().is_none_or(replaces);
    let whole: String = encode(result);
    let fits: bool = keys::CHECK_RESULT.len() + whole.len() <= annotation_limit::left(snapshot);
    let text: String = if fits { whole } else { encode(&CheckResult { message: String::new(), ..result.clone() }) };
    Patch::of(&snapshot.meta).when(is_news, |patch| patch.annotate(keys::CHECK_RESULT, text))
}
