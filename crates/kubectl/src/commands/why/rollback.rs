//! The answer of `why` for a rollback, as text and as a document.

use std::fmt;

use anyhow::Result;
use console::style;
use jiff::SignedDuration;
use serde::Serialize;
use snapwarden_diagnose::schedule::NO_OPERATOR;
use snapwarden_model::record::{Pod, Rollback, Variant};
use snapwarden_model::wire::rollback::{ClaimStatus, Phase, WorkloadStatus};
use snapwarden_model::{Key, Kind, Str, Time, keys};
use snapwarden_plan::WaitName;
use snapwarden_plan::rollback::label_value;

use super::report::{Fix, Waiting};
use crate::cluster::api::Api;
use crate::cluster::connection::Connection;
use crate::commands::rollback::undo_command;
use crate::output;
use crate::output::terminal::{self, clean, shorten};

/// A running operator takes up a rollback well within this.
const RESPONSE_TIME: SignedDuration = SignedDuration::from_secs(10);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RollbackReport {
    #[serde(skip)]
    key: Key,
    kind: &'static str,
    namespace: Str,
    name: Str,
    state: &'static str,
    claims: Vec<ClaimStatus>,
    workloads: Vec<WorkloadStatus>,
    waiting_for: Option<Waiting>,
    /// How it has ended.
    message: Option<Str>,
    fix: Option<Fix>,
}

impl RollbackReport {
    pub async fn of(api: &Api, connection: &Connection, rollback: &Rollback) -> Result<RollbackReport> {
        let Rollback { meta, status, .. } = rollback;
        let kubectl = |words: &[&str]| connection.command(words, &meta.key.namespace);
        let waiting_for = waiting_for(rollback);
        let (state, fix) = match status.phase {
            Some(Phase::Succeeded) => ("succeeded", after_success(api, rollback, kubectl).await),
            Some(Phase::Failed) => {
                let advice = "A rollback is not tried again. Remove the cause, and start another.";
                ("failed", Some(Fix { advice, commands: Vec::new() }))
            }
            Some(Phase::Running) | None => ("running", waiting_for.as_ref().and_then(|wait| remedy(wait, kubectl))),
        };
        Ok(RollbackReport {
            key: meta.key.clone(),
            kind: meta.key.kind.name(),
            namespace: meta.key.namespace.clone(),
            name: meta.key.name.clone(),
            state,
            claims: status.claims.clone(),
            workloads: status.workloads.clone(),
            message: status.message.clone().filter(|_| status.outcome.is_some() || rollback.has_ended()),
            waiting_for,
            fix,
        })
    }

    pub fn finds_no_operator(&self) -> bool {
        self.waiting_for.as_ref().is_some_and(|it| it.reason == NO_OPERATOR)
    }
}

fn waiting_for(rollback: &Rollback) -> Option<Waiting> {
    let Rollback { meta, status, .. } = rollback;
    let is_overdue = meta.created.is_some_and(|created| Time::now().duration_since(created) > RESPONSE_TIME);
    let (reason, message) = match status.message.as_deref().filter(|_| status.outcome.is_none()) {
        _ if rollback.has_ended() => return None,
        Some(message) => {
            WaitName::split(message).map_or((WaitName::Refused.into(), message), |(name, text)| (name.into(), text))
        }
        None if status.phase.is_none() && status.outcome.is_none() && is_overdue => {
            (NO_OPERATOR, "no operator has taken it up")
        }
        None => ("Controller", "the operator's next step"),
    };
    Some(Waiting { reason, message: message.into() })
}

fn remedy(wait: &Waiting, kubectl: impl Fn(&[&str]) -> String) -> Option<Fix> {
    let (advice, commands) = match wait.reason.parse() {
        _ if wait.reason == NO_OPERATOR => ("Run `snapwarden operator`.", vec![kubectl(&["volumesnapshot", "doctor"])]),
        Ok(WaitName::RollbackRestore) => (
            "Wait for the storage. The rollback fails at spec.timeout. The temporary PVC has the provisioner's events.",
            vec![kubectl(&["describe", "pvc", "-l", keys::ROLLBACK])],
        ),
        Ok(WaitName::RollbackBinding) => ("If this lasts, check kube-controller-manager.", Vec::new()),
        Ok(WaitName::RollbackUnreadyPods) => {
            ("Delete those pods, without force, or give the operator the right to.", vec![kubectl(&["get", "pods"])])
        }
        Ok(WaitName::RollbackDeletion | WaitName::RollbackHolder) => {
            ("Wait for the pod, the snapshot or the finalizer's controller to finish.", vec![kubectl(&["get", "pods"])])
        }
        Ok(WaitName::Refused) => ("Lift the refusal. The rollback keeps every volume, and tries again.", Vec::new()),
        _ => return None,
    };
    Some(Fix { advice, commands })
}

/// Some storage copies from a previous volume's snapshot after the new PVC is bound, so that volume has to stay until
/// the workload runs.
async fn after_success(api: &Api, rollback: &Rollback, kubectl: impl Fn(&[&str]) -> String) -> Option<Fix> {
    let (name, claims) = (&rollback.meta.key.name, &rollback.status.claims);
    let selector = format!("{}={}", keys::REPLACED_BY, label_value(name));
    let previous = api.list_matching(Kind::Pvc, &api.namespace, &selector).await;
    if previous.is_ok_and(|pvcs| pvcs.is_empty()) {
        return None;
    }
    let pods = api.list(Kind::Pod, &api.namespace).await.unwrap_or_default();
    let ready: Vec<&Pod> = pods.iter().filter_map(|pod| Pod::of(&pod.record)).filter(|pod| pod.is_ready).collect();
    Some(match claims.iter().all(|claim| ready.iter().any(|pod| pod.claims.contains(&claim.name))) {
        true => Fix {
            advice: "A ready pod uses each PVC. If the data is right, this deletes the previous volumes, and on some \
                     storage their snapshots too. After that, the rollback cannot be undone.",
            commands: vec![kubectl(&["delete", "pvc", "-l", &selector])],
        },
        false => Fix {
            advice: "Start the workload, and keep the previous PVCs until it runs. This undoes the rollback:",
            commands: vec![kubectl(&undo_command(&rollback.meta.key, rollback.restarts_workloads))],
        },
    })
}

impl fmt::Display for RollbackReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |text: &str| clean(shorten(text, 2000));
        writeln!(f, "{}: {}", style(clean(&self.key)).bold(), terminal::state(self.state))?;
        let row = |claim: &ClaimStatus| {
            let kept = [("previous", &claim.previous), ("restored", &claim.restored)];
            let kept = kept.into_iter().filter_map(|(which, pvc)| Some(format!("{which} volume in {}", pvc.as_ref()?)));
            vec![format!("  {}", Kind::Pvc), short(&claim.name), short(&kept.collect::<Vec<_>>().join(", "))]
        };
        let workload_row = |WorkloadStatus { kind, name, replicas, stopped }: &WorkloadStatus| {
            let state: &str = if *stopped { "stopped, from" } else { "started again, with" };
            vec![format!("  {}", short(kind)), short(name), format!("{state} replicas={replicas}")]
        };
        if !self.claims.is_empty() {
            let rows = self.claims.iter().map(row).chain(self.workloads.iter().map(workload_row));
            writeln!(f, "{}", output::table(rows))?;
        }
        let mut line = |label: &str, text: &str| write!(f, "\n{} {}", style(format!("{label}:")).bold(), short(text));
        if let Some(wait) = &self.waiting_for {
            line(&format!("Waits for ({})", wait.reason), &wait.message)?;
        }
        if let Some(message) = &self.message {
            line("Outcome", message)?;
        }
        let Some(fix) = &self.fix else { return Ok(()) };
        line(if self.state == "succeeded" { "Next" } else { "Fix" }, fix.advice)?;
        fix.commands.iter().try_for_each(|command| write!(f, "\n  {}", style(command).cyan()))
    }
}
