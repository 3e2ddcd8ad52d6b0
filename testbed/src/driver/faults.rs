//! The faults that a test can inject, and the path that every call takes through them.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tonic::{Code, Response, Result, Status};

use super::calls::{Reply, Request};
use super::{Call, Method, Shared, State};

/// A fault. By default it fails every call of its method before any work is done, until the method is healed.
#[derive(Clone, Debug)]
pub struct Fault {
    /// `None` stalls.
    status: Option<Status>,
    after_work: bool,
    remaining: usize,
    mentioning: Option<String>,
}

impl Fault {
    pub fn fail(code: Code, message: impl Into<String>) -> Self {
        Self { status: Some(Status::new(code, message)), ..Self::stall() }
    }

    /// The call hangs until [`Driver::heal`](super::Driver::heal), and then goes on even if its caller has left.
    /// Until it has done its work, another call for the same name or id is answered with `ABORTED`.
    pub fn stall() -> Self {
        Self { status: None, after_work: false, remaining: usize::MAX, mentioning: None }
    }

    /// The work is done first, so that only the reply is lost or late.
    pub fn after_work(self) -> Self {
        Self { after_work: true, ..self }
    }

    /// Applies the fault to only this many calls.
    pub fn times(self, remaining: usize) -> Self {
        Self { remaining, ..self }
    }

    /// Applies the fault only to requests that contain this text, such as a volume's id.
    pub fn mentioning(self, text: impl Into<String>) -> Self {
        Self { mentioning: Some(text.into()), ..self }
    }
}

type Tamper = Box<dyn Fn(&mut dyn Any) + Send>;

#[derive(Default)]
pub(super) struct Script {
    faults: HashMap<Method, Vec<Fault>>,
    tampers: HashMap<Method, Vec<Tamper>>,
    /// How often each method has been healed: a stalled call waits for this to change.
    healings: HashMap<Method, usize>,
    /// The subjects of calls that have yet to do their work.
    pub pending: HashSet<String>,
}

impl Script {
    pub fn add(&mut self, method: Method, fault: Fault) {
        self.faults.entry(method).or_default().push(fault);
    }

    pub fn tamper<R: Reply>(&mut self, change: impl Fn(&mut R) + Send + 'static) {
        let change = move |reply: &mut dyn Any| change(reply.downcast_mut().expect("a method has one type of reply"));
        self.tampers.entry(R::METHOD).or_default().push(Box::new(change));
    }

    pub fn heal(&mut self, method: Method) {
        self.faults.remove(&method);
        self.tampers.remove(&method);
        *self.healings.entry(method).or_default() += 1;
    }

    fn healings(&self, method: Method) -> usize {
        self.healings.get(&method).copied().unwrap_or_default()
    }

    fn take<R: Request>(&mut self, request: &R) -> Option<Fault> {
        let fault = self.faults.get_mut(&R::METHOD)?.iter_mut().find(|fault| {
            fault.remaining > 0 && fault.mentioning.as_ref().is_none_or(|text| format!("{request:?}").contains(text))
        })?;
        fault.remaining -= 1;
        Some(fault.clone())
    }
}

impl Shared {
    /// Runs a call in a task of its own, because a caller's timeout cancels nothing in a real driver either.
    pub(super) async fn answer<Q: Request, R: Reply>(
        self: &Arc<Self>,
        request: tonic::Request<Q>,
        work: fn(&mut State, &Q) -> Result<R>,
    ) -> Result<Response<R>> {
        let task = tokio::spawn(self.clone().run(request.into_inner(), work));
        task.await.map_err(|error| Status::internal(error.to_string()))?.map(Response::new)
    }

    async fn run<Q: Request, R: Reply>(
        self: Arc<Self>,
        request: Q,
        work: fn(&mut State, &Q) -> Result<R>,
    ) -> Result<R> {
        let (fault, healings) = self.admit(&request)?;
        let latency = self.state().settings.latency;
        if !latency.is_zero() {
            tokio::time::sleep(latency).await;
        }
        let suffer = async |after_work| match fault.as_ref().filter(|fault| fault.after_work == after_work) {
            Some(Fault { status: Some(status), .. }) => Err(status.clone()),
            Some(Fault { status: None, .. }) => {
                self.stall(Q::METHOD, healings).await;
                Ok(())
            }
            None => Ok(()),
        };

        let reply = suffer(false).await.and_then(|()| work(&mut self.state(), &request));
        if let Some(subject) = request.subject() {
            self.state().script.pending.remove(subject);
        }
        suffer(true).await?;

        let mut reply = reply?;
        self.state().script.tampers.get(&Q::METHOD).into_iter().flatten().for_each(|change| change(&mut reply));
        Ok(reply)
    }

    fn admit<Q: Request>(&self, request: &Q) -> Result<(Option<Fault>, usize)> {
        let mut state = self.state();
        state.calls.push(Call::new(request.clone()));
        if let Some(subject) = request.subject()
            && !state.script.pending.insert(subject.to_owned())
        {
            return Err(Status::aborted(format!("an operation on {subject} is pending")));
        }
        Ok((state.script.take(request), state.script.healings(Q::METHOD)))
    }

    async fn stall(&self, method: Method, healings: usize) {
        loop {
            let healed = self.healed.notified();
            if self.state().script.healings(method) != healings {
                return;
            }
            healed.await;
        }
    }
}
