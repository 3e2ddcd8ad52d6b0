//! Carries what the processes ask for to the API server and the driver, and the results back.

use snapwarden_engine::{ApiError, Effect, Request, RequestId};
use snapwarden_model::call::{Call, Outcome, Secrets};
use snapwarden_model::{Key, Kind, keys};
use snapwarden_plan::{Action, Exec, ExecResult, Role};

use super::World;
use crate::check::{API_ERROR_TEXT, CheckResult, Knowledge, SECRET_VALUE};
use crate::model::api::{Refusal, Reply, Response};
use crate::model::driver::canonical;
use crate::model::layout::Backend;
use crate::model::object::{Object, text};
use crate::script::{CallFault, RequestFault, Setup};
use crate::trace::{self, note};

#[derive(Clone)]
pub struct Message {
    /// The id of the process.
    pub sender: usize,
    pub backend: Backend,
    pub request_id: RequestId,
    /// For a message of the operator's, what that could know when it sent it.
    pub operator: Option<Knowledge>,
    pub payload: Payload,
}

#[derive(Clone)]
pub enum Payload {
    Request(Request),
    Reply(Key, Response),
    Secret,
    /// Calls are numbered in the order in which they are made.
    Call(u64, Box<Call>),
    CallResult(Box<Call>, Outcome),
    Exec(Box<Exec>),
    ExecResult(ExecResult),
}

impl World<'_> {
    pub(super) fn poll(&mut self, index: usize) -> CheckResult {
        if self.processes[index].is_idle {
            self.processes[index].idle_at = self.api.version();
        }
        loop {
            for effect in self.processes[index].machine.poll() {
                self.check_effect(index, &effect)?;
                self.send(index, effect);
            }
            if !self.processes[index].machine.has_work() {
                self.processes[index].is_idle = self.processes[index].machine.requests_in_flight() == 0;
                self.pass_milestones();
                return Ok(());
            }
        }
    }

    fn send(&mut self, index: usize, effect: Effect) {
        let process = &self.processes[index];
        let (request_id, payload) = match effect {
            Effect::Request(request_id, request) => (request_id, Payload::Request(request)),
            Effect::ReadSecret(request_id, _) => (request_id, Payload::Secret),
            Effect::Call(request_id, call, _) => {
                self.calls += 1;
                (request_id, Payload::Call(self.calls, call))
            }
            Effect::Exec(request_id, exec) => (request_id, Payload::Exec(exec)),
            Effect::Event(event) => return note!(self, "{process} raises {}: {}", event.reason, event.message),
        };
        note!(self, "{process} sends {}", trace::payload(&payload));
        if self.is_mutation(&payload) {
            self.last_mutation = self.clock;
            self.history.mutations += 1;
        }
        let operator = (process.role == Role::Operator).then(|| self.knowledge_of(process));
        self.in_flight.push_back(Message {
            sender: process.id,
            backend: process.backend,
            request_id,
            operator,
            payload,
        });
    }

    /// Whether `payload` is meant to change something. Retries of a create that keeps failing do not count, or the
    /// cluster would never be idle.
    fn is_mutation(&self, payload: &Payload) -> bool {
        match payload {
            Payload::Request(request) if self.exceeds_quota(request) => false,
            Payload::Request(Request::Write { key, body, .. }) => {
                let marks = |it: &Object| body["metadata"]["annotations"].get(it.names().being_created).is_some();
                // Of two replicas, each reports its own attempt, and only one of them knows that it has ended.
                let reports = self.has_second_replica() && body["status"]["error"].is_object();
                let object = self.api.get(key).filter(|it| key.kind.family().is_some() && (marks(it) || reports));
                let content = object.and_then(|it| if it.is_content() { Some(it) } else { self.api.content_of(it) });
                !content.is_some_and(|it| self.always_fails(it))
            }
            Payload::Call(_, call) => match &**call {
                Call::CreateSnapshot { name, .. } => {
                    !self.api.contents().any(|it| it.records(keys::CREATE_REQUEST, name) && self.always_fails(it))
                }
                other => !matches!(other, Call::ListSnapshots(_) | Call::ListSnapshotsOfVolumes(_)),
            },
            Payload::Exec(_) => true,
            _ => false,
        }
    }

    fn exceeds_quota(&self, request: &Request) -> bool {
        let is_create = matches!(request, Request::Write { action: Action::Create, .. });
        self.is_quota_full && is_create && request.kind() == Kind::Pvc
    }

    pub(super) fn serve(&mut self, message: usize) -> CheckResult {
        let message = self.in_flight.remove(message).unwrap();
        let index = self.processes.iter().position(|process| process.id == message.sender).unwrap();
        let request_id = message.request_id;
        match message.payload {
            Payload::Request(request) => self.serve_request(index, request_id, message.operator, request)?,
            Payload::Reply(key, response) => self.reply(index, request_id, &key, response),
            Payload::Exec(ref exec) => self.serve_exec(&message, exec)?,
            Payload::ExecResult(result) => self.processes[index].machine.exec_returned(request_id, result),
            Payload::Secret => {
                let result = match self.request_faults.pop_front() {
                    None | Some(RequestFault::SlowReply) if !self.has_secret => Err(ApiError::NotFound),
                    None | Some(RequestFault::SlowReply) => Ok(Secrets::from([("key".into(), SECRET_VALUE.into())])),
                    Some(_) => Err(ApiError::Unavailable(API_ERROR_TEXT.into())),
                };
                note!(self, "{} reads the Secret: {:?}", self.processes[index], result.as_ref().map(|_| "found"));
                self.processes[index].machine.secret_read(request_id, result);
            }
            Payload::Call(number, ref call) => {
                let fault = self.call_faults.pop_front();
                if fault == Some(CallFault::Timeout) {
                    self.late.push(message.clone());
                }
                let outcome = self.execute_call(message.backend, number, call, fault)?;
                self.in_flight.push_back(Message { payload: Payload::CallResult(call.clone(), outcome), ..message });
            }
            Payload::CallResult(call, outcome) => {
                note!(
                    self,
                    "{} gets the result of {}: {}",
                    self.processes[index],
                    call.method(),
                    trace::outcome(&outcome)
                );
                self.note_answer(&call, &outcome);
                self.processes[index].machine.call_returned(request_id, outcome);
            }
        }
        self.poll(index)
    }

    fn serve_request(
        &mut self,
        index: usize,
        request_id: RequestId,
        operator: Option<Knowledge>,
        request: Request,
    ) -> CheckResult {
        let key = match &request {
            Request::Get(key) | Request::Write { key, .. } | Request::DryRun { key, .. } => key.clone(),
            Request::List(selection) => Key::pvc(selection.namespace.clone(), "*"),
        };
        let (sender, backend, fault) =
            (self.processes[index].id, self.processes[index].backend, self.request_faults.pop_front());
        match fault {
            Some(RequestFault::Request) => {}
            Some(RequestFault::LateRequest) => {
                self.late.push(Message { sender, backend, request_id, operator, payload: Payload::Request(request) })
            }
            Some(RequestFault::Reply) => drop(self.execute_request(request, operator.as_ref())?),
            None => {
                let response = self.execute_request(request, operator.as_ref())?;
                self.reply(index, request_id, &key, response);
                return Ok(());
            }
            Some(RequestFault::SlowReply) => {
                let response = self.execute_request(request, operator.as_ref())?;
                // Only the watch may overtake a reply that can lead to a call. Nothing can fence a process that is
                // paused between that reply and its call.
                if self.processes[index].role.is_sidecar() && matches!(key.kind, Kind::Content(_)) {
                    self.catch_up()?;
                    self.reply(index, request_id, &key, response);
                } else {
                    self.in_flight.push_back(Message {
                        sender,
                        backend,
                        request_id,
                        operator,
                        payload: Payload::Reply(key, response),
                    });
                }
                return Ok(());
            }
        }
        note!(self, "{} gets no reply on {key}: {fault:?}", self.processes[index]);
        self.processes[index].machine.replied(request_id, Err(ApiError::Unavailable(API_ERROR_TEXT.into())));
        Ok(())
    }

    fn reply(&mut self, index: usize, request_id: RequestId, key: &Key, response: Response) {
        let process = &mut self.processes[index];
        note!(self, "{process} gets its reply on {key}: {}", trace::response(&response));
        match &response {
            Ok(Reply::Object(object)) if object.is_content() => process.confirmed.insert(key.clone(), object.clone()),
            _ => process.confirmed.remove(key),
        };
        process.machine.replied(request_id, as_reply(&response));
    }

    pub(super) fn execute_request(&mut self, request: Request, operator: Option<&Knowledge>) -> CheckResult<Response> {
        if let Some(knowledge) = operator {
            return self.execute_for_operator(request, knowledge);
        }
        let response = self.api.serve(request);
        self.check_our_write(&response)?;
        self.history.had_raced_deletion |= self.api.finish_deleting();
        self.publish()?;
        Ok(response)
    }

    fn execute_for_operator(&mut self, request: Request, knowledge: &Knowledge) -> CheckResult<Response> {
        if self.exceeds_quota(&request) {
            return Ok(Err(Refusal::Forbidden));
        }
        let stake = self.stake_in_request(&request, knowledge);
        let response = self.api.serve(request.clone());
        self.check_operator_write(&request, &response)?;
        // Its own deletions are no excuse for its next ones.
        let last_upset = self.ledger.last_upset;
        self.publish()?;
        self.ledger.last_upset = last_upset;
        if let Request::Write { key, action, .. } = &request {
            self.check_stake(stake, format_args!("{action:?} {key}"))?;
        }
        Ok(response)
    }

    pub(super) fn execute_call(
        &mut self,
        backend: Backend,
        number: u64,
        call: &Call,
        fault: Option<CallFault>,
    ) -> CheckResult<Outcome> {
        let existing =
            if let Call::CreateSnapshot { name, .. } = call { self.driver(backend).named(name) } else { None };
        let is_known = existing.is_some_and(|it| {
            self.api.contents().filter(|each| backend.has(each)).any(|each| {
                canonical(text(each.status(each.names().handle_field))) == &*it.handle
                    && each.imported_handle().is_none()
            })
        });
        let driver = self.drivers.iter_mut().find(|driver| driver.backend == backend).unwrap();
        if self.case.has(Setup::PunctualDriver) {
            driver.now = self.api.now;
        }
        let cuts = driver.snapshots.len();
        let outcome = driver.serve(number, call, fault, is_known);
        note!(self, "the driver serves call {number}, {}: {}", call.method(), trace::outcome(&outcome));
        self.note_served(backend, call, &outcome);
        if self.driver(backend).snapshots.len() > cuts {
            self.check_new_cut(backend)?;
            self.note_cut_of_frozen_volumes();
        }
        self.check_storage()?;
        Ok(outcome)
    }
}

/// What the machine is told of `response`.
fn as_reply(response: &Response) -> Result<&str, ApiError> {
    match response {
        Ok(Reply::Object(object)) => Ok(&*object.text),
        Ok(Reply::List(list)) => Ok(&**list),
        Ok(Reply::Deleted) => Ok(r#"{"kind":"Status","status":"Success"}"#),
        Err(Refusal::NotFound) => Err(ApiError::NotFound),
        Err(Refusal::Conflict) => Err(ApiError::Conflict),
        Err(Refusal::Forbidden) => Err(ApiError::Refused("exceeded quota".into())),
        Err(Refusal::Invalid) => Err(ApiError::Refused(API_ERROR_TEXT.into())),
    }
}
