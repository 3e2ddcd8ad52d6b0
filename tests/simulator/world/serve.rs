//! Carries what the processes ask for to the API server and the driver, and the results back.

use snapwarden::api::call::{Call, Outcome, Secrets};
use snapwarden::api::{Key, Kind, keys};
use snapwarden::engine::{ApiError, Effect, Request, RequestId};

use super::World;
use crate::check::{API_TROUBLE, SECRET_VALUE, Verdict};
use crate::model::api::{Refusal, Reply, Response};
use crate::model::driver::canonical;
use crate::model::layout::Site;
use crate::model::object::{Object, text};
use crate::script::{Loss, Mishap};
use crate::trace::{self, note};

#[derive(Clone)]
pub struct Flight {
    /// The id of the process.
    pub sender: usize,
    pub site: Site,
    pub request_id: RequestId,
    pub load: Load,
}

#[derive(Clone)]
pub enum Load {
    Request(Request),
    Reply(Key, Response),
    Secret,
    /// Calls are numbered in the order in which they are made.
    Call(u64, Box<Call>),
    CallResult(Box<Call>, Outcome),
}

impl World<'_> {
    pub(super) fn poll(&mut self, place: usize) -> Verdict {
        loop {
            for effect in self.processes[place].machine.poll() {
                self.check_effect(place, &effect)?;
                self.send(place, effect);
            }
            if !self.processes[place].machine.has_work() {
                self.pass_milestones();
                return Ok(());
            }
        }
    }

    fn send(&mut self, place: usize, effect: Effect) {
        let process = &self.processes[place];
        let (request_id, load) = match effect {
            Effect::Request(request_id, request) => (request_id, Load::Request(request)),
            Effect::ReadSecret(request_id, _) => (request_id, Load::Secret),
            Effect::Call(request_id, call, _) => {
                self.calls += 1;
                (request_id, Load::Call(self.calls, call))
            }
            Effect::Event(event) => return note!(self, "{process} raises {}: {}", event.reason, event.message),
        };
        note!(self, "{process} sends {}", trace::load(&load));
        if self.is_deed(&load) {
            self.last_deed = self.clock;
            self.ledger.deeds += 1;
        }
        self.flights.push_back(Flight { sender: process.id, site: process.site, request_id, load });
    }

    /// Whether `load` is meant to change something. Retries of a create that fails for ever do not count, or the
    /// cluster would never be at rest.
    fn is_deed(&self, load: &Load) -> bool {
        match load {
            Load::Request(Request::Write { key, body, .. }) => {
                let marks = |it: &Object| body["metadata"]["annotations"].get(it.names().being_created).is_some();
                // Of two replicas, each reports its own attempt, and only one of them knows that it has ended.
                let reports = self.has_twins() && body["status"]["error"].is_object();
                let object = self.api.get(key).filter(|it| key.kind.family().is_some() && (marks(it) || reports));
                let content = object.and_then(|it| if it.is_content() { Some(it) } else { self.api.content_of(it) });
                !content.is_some_and(|it| self.is_hopeless(it))
            }
            Load::Call(_, call) => match &**call {
                Call::CreateSnapshot { name, .. } => {
                    !self.api.contents().any(|it| it.records(keys::CREATE_REQUEST, name) && self.is_hopeless(it))
                }
                other => !matches!(other, Call::ListSnapshots(_)),
            },
            _ => false,
        }
    }

    pub(super) fn serve(&mut self, flight: usize) -> Verdict {
        let flight = self.flights.remove(flight).unwrap();
        let place = self.processes.iter().position(|process| process.id == flight.sender).unwrap();
        let request_id = flight.request_id;
        match flight.load {
            Load::Request(request) => self.serve_request(place, request_id, request)?,
            Load::Reply(key, response) => self.reply(place, request_id, &key, response),
            Load::Secret => {
                let result = match self.losses.pop_front() {
                    None | Some(Loss::SlowReply) if !self.has_secret => Err(ApiError::NotFound),
                    None | Some(Loss::SlowReply) => Ok(Secrets::from([("key".into(), SECRET_VALUE.into())])),
                    Some(_) => Err(ApiError::Unavailable(API_TROUBLE.into())),
                };
                note!(self, "{} reads the Secret: {:?}", self.processes[place], result.as_ref().map(|_| "found"));
                self.processes[place].machine.secret_read(request_id, result);
            }
            Load::Call(number, ref call) => {
                let mishap = self.mishaps.pop_front();
                if mishap == Some(Mishap::Timeout) {
                    self.late.push(flight.clone());
                }
                let outcome = self.execute_call(flight.site, number, call, mishap)?;
                self.flights.push_back(Flight { load: Load::CallResult(call.clone(), outcome), ..flight });
            }
            Load::CallResult(call, outcome) => {
                note!(self, "{} hears of {}: {}", self.processes[place], call.method(), trace::outcome(&outcome));
                self.note_answer(&call, &outcome);
                self.processes[place].machine.call_returned(request_id, outcome);
            }
        }
        self.poll(place)
    }

    fn serve_request(&mut self, place: usize, request_id: RequestId, request: Request) -> Verdict {
        let key = match &request {
            Request::Get(key) | Request::Write { key, .. } => key.clone(),
            Request::List(selection) => Key::claim(selection.namespace.clone(), "*"),
        };
        let (sender, site, loss) = (self.processes[place].id, self.processes[place].site, self.losses.pop_front());
        match loss {
            Some(Loss::Request) => {}
            Some(Loss::LateRequest) => {
                self.late.push(Flight { sender, site, request_id, load: Load::Request(request) })
            }
            Some(Loss::Reply) => drop(self.execute_request(request)?),
            None => {
                let response = self.execute_request(request)?;
                self.reply(place, request_id, &key, response);
                return Ok(());
            }
            Some(Loss::SlowReply) => {
                let response = self.execute_request(request)?;
                // A reply that may be the go-ahead for a call is overtaken by the watch alone. Nothing can fence a
                // process that stands still between that reply and its call.
                if self.processes[place].role.calls() && matches!(key.kind, Kind::Content(_)) {
                    self.catch_up()?;
                    self.reply(place, request_id, &key, response);
                } else {
                    self.flights.push_back(Flight { sender, site, request_id, load: Load::Reply(key, response) });
                }
                return Ok(());
            }
        }
        note!(self, "{} gets no reply on {key}: {loss:?}", self.processes[place]);
        self.processes[place].machine.replied(request_id, Err(ApiError::Unavailable(API_TROUBLE.into())));
        Ok(())
    }

    fn reply(&mut self, place: usize, request_id: RequestId, key: &Key, response: Response) {
        let process = &mut self.processes[place];
        note!(self, "{process} gets its reply on {key}: {}", trace::response(&response));
        match &response {
            Ok(Reply::Object(object)) if object.is_content() => process.confirmed.insert(key.clone(), object.clone()),
            _ => process.confirmed.remove(key),
        };
        let reply = match &response {
            Ok(Reply::Object(object)) => Ok(&*object.text),
            Ok(Reply::List(list)) => Ok(&**list),
            Ok(Reply::Deleted) => Ok(r#"{"kind":"Status","status":"Success"}"#),
            Err(Refusal::NotFound) => Err(ApiError::NotFound),
            Err(Refusal::Conflict) => Err(ApiError::Conflict),
            Err(Refusal::Invalid) => Err(ApiError::Refused(API_TROUBLE.into())),
        };
        process.machine.replied(request_id, reply);
    }

    pub(super) fn execute_request(&mut self, request: Request) -> Verdict<Response> {
        let response = self.api.serve(request);
        self.check_our_write(&response)?;
        self.ledger.had_slip |= self.api.finish_deleting();
        self.publish()?;
        Ok(response)
    }

    pub(super) fn execute_call(
        &mut self,
        site: Site,
        number: u64,
        call: &Call,
        mishap: Option<Mishap>,
    ) -> Verdict<Outcome> {
        let existing = if let Call::CreateSnapshot { name, .. } = call { self.driver(site).named(name) } else { None };
        let is_known = existing.is_some_and(|it| {
            self.api.contents().filter(|each| site.has(each)).any(|each| {
                canonical(text(each.status(each.names().handle_field))) == &*it.handle
                    && each.imported_handle().is_none()
            })
        });
        let driver = self.drivers.iter_mut().find(|driver| driver.site == site).unwrap();
        let cuts = driver.snapshots.len();
        let outcome = driver.serve(number, call, mishap, is_known);
        note!(self, "the driver serves call {number}, {}: {}", call.method(), trace::outcome(&outcome));
        self.note_served(site, call, &outcome);
        if self.driver(site).snapshots.len() > cuts {
            self.check_new_cut(site)?;
        }
        self.check_storage()?;
        Ok(outcome)
    }
}
