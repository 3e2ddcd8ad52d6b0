//! The checks for "truthful status" and "polite". Every request, call and event of a process is checked from here.

use serde_json::Value;
use snapwarden_engine::{Effect, Request};
use snapwarden_model::call::Call;
use snapwarden_model::{Kind, Str, keys};
use snapwarden_plan::{Action, Role};

use super::{API_ERROR_TEXT, CheckResult, FOREIGN_PVC, MOUNT_OPTION, SECRET_VALUE, ensure};
use crate::actors::FOREIGN_FINALIZER;
use crate::model::api::{Change, PVC_PROTECTION, Refusal, Response};
use crate::model::object::Object;
use crate::model::rbac;
use crate::script::Setup;
use crate::world::{Message, Payload, World};

impl World<'_> {
    /// Runs when a process sends a request, makes a call or raises an event.
    pub fn check_effect(&mut self, index: usize, effect: &Effect) -> CheckResult {
        let process = &self.processes[index];
        let deletes = match effect {
            Effect::Request(_, request) => matches!(request, Request::Write { action: Action::Delete, .. }),
            Effect::Call(_, call, _) => matches!(**call, Call::DeleteSnapshot(_) | Call::DeleteVolume { .. }),
            _ => false,
        };
        ensure!(!deletes || process.machine.is_synced(), "no loss", "{process} deletes before its lists have ended");
        match effect {
            Effect::Request(_, request) => {
                ensure!(rbac::permits(process.role, request), "polite", "{process} has no right to {request:?}");
                match request {
                    Request::Write { .. } if process.role == Role::Operator => Ok(()),
                    Request::Write { key, action, body } => self.check_restores(index, key, *action, body),
                    Request::Get(_) | Request::List(_) | Request::DryRun { .. } => Ok(()),
                }
            }
            Effect::Exec(_, exec) => {
                ensure!(exec.container.as_ref() == "db", "polite", "{} does not mount the PVC", exec.container);
                Ok(())
            }
            Effect::ReadSecret(..) => {
                ensure!(rbac::allows(process.role, "get", "secrets"), "polite", "{process} may not read Secrets");
                Ok(())
            }
            Effect::Call(_, call, secrets) => {
                if let Call::CreateSnapshot { volumes, .. } = &**call {
                    let has_secrets = secrets.is_empty() != self.case.has(Setup::Secrets);
                    ensure!(has_secrets, "polite", "{} lacks the class's Secret, or has another's", call.method());
                    let is_on_backend = |handle: &Str| {
                        self.layout.disks.iter().any(|it| it.backend == process.backend && *it.handle == **handle)
                            || self.driver(process.backend).volumes.all.contains_key(handle)
                    };
                    ensure!(
                        volumes.iter().all(is_on_backend),
                        "polite",
                        "{process} asks its driver for another's {volumes:?}"
                    );
                    let mut calls = self.in_flight.iter().filter(|message| message.sender == process.id);
                    let overlaps = calls.any(|message| match &message.payload {
                        Payload::Call(_, other) | Payload::CallResult(other, _) => {
                            matches!(&**other, Call::CreateSnapshot { volumes: busy, .. } if busy.iter().any(|it| volumes.contains(it)))
                        }
                        _ => false,
                    });
                    ensure!(!overlaps, "polite", "{process} makes two calls at once on one of {volumes:?}");
                }
                let is_call = |it: &Message| {
                    it.sender == process.id && matches!(it.payload, Payload::Call(..) | Payload::CallResult(..))
                };
                let has_slot = !self.case.has(Setup::FewWorkers) || !self.in_flight.iter().any(is_call);
                ensure!(has_slot, "polite", "{process} makes more calls at once than --worker-threads allows");
                self.check_call(index, call)
            }
            Effect::Event(event) => {
                ensure!(
                    !is_private(&event.message, &event.about.namespace),
                    "polite",
                    "an event says {:?}",
                    event.message
                );
                self.history.warnings.extend(event.warning.then(|| event.message.clone()));
                Ok(())
            }
        }
    }

    /// Runs when one of our requests has been served, before the watches get its changes.
    pub fn check_our_write(&self, response: &Response) -> CheckResult {
        ensure!(!matches!(response, Err(Refusal::Invalid)), "polite", "the API server finds our write invalid");
        for change in &self.api.changes {
            self.check_deletion(change)?;
            self.check_recycled(change)?;
            self.check_status(change)?;
            let Change { before: Some(before), object, .. } = change else { continue };
            ensure!(of_others(before) == of_others(object), "polite", "we changed what is not ours in {}", object.key);
            let is_adopted = object.owner().is_some() && self.history.detached.contains(object.uid());
            ensure!(!is_adopted, "polite", "{} was taken out of its group, and is adopted again", object.key);
        }
        Ok(())
    }

    fn check_status(&self, Change { before, object, .. }: &Change) -> CheckResult {
        let (key, error) = (&object.key, object.error().unwrap_or_default());
        ensure!(
            !error.contains(API_ERROR_TEXT) && !is_private(error, &key.namespace),
            "truthful status",
            "{key} says {error:?}"
        );
        if !matches!(key.kind, Kind::Snapshot(_)) {
            return Ok(());
        }
        ensure!(!is_private(&object.text, &key.namespace), "polite", "{key}, which tenants can read, holds a secret");
        if object.is_ready() && !before.as_ref().is_some_and(|before| before.is_ready()) {
            let cut = self.api.content_of(object).and_then(|content| self.stored_for(content));
            let is_unready = cut.is_some_and(|it| !it.was_ready);
            ensure!(!is_unready, "truthful status", "{key} is shown as ready, which the driver has never said");
        }
        Ok(())
    }
}

/// Whether `text` holds something that the tenant of `namespace` may not read. A tenant may read its own PVC's name.
fn is_private(text: &str, namespace: &str) -> bool {
    let of_others = text.replace(&format!(" {namespace}/{FOREIGN_PVC}"), "");
    text.contains(SECRET_VALUE) || text.contains(MOUNT_OPTION) || of_others.contains(FOREIGN_PVC)
}

/// The fields of `object` that belong to others.
fn of_others(object: &Object) -> ([&Value; 3], Vec<(&String, &Value)>, Vec<&str>) {
    let theirs = [FOREIGN_FINALIZER, keys::PROVISIONER_FINALIZER, PVC_PROTECTION, "foregroundDeletion", "orphan"];
    let spec = if object.key.kind == Kind::Pvc { &object.value["spec"] } else { object.spec("source") };
    let annotation = &object.meta("annotations")["example.com/backup"];
    let labels = object.meta("labels").as_object().into_iter().flatten().filter(|(key, _)| *key != keys::NODE_LABEL);
    let fields = [annotation, spec, object.spec("deletionPolicy")];
    (fields, labels.collect(), object.finalizers().filter(|name| theirs.contains(name)).collect())
}
