//! The requests of an election. Each write carries the version that it was based on, so only one candidate wins.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Event, EventSource};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client, Resource, ResourceExt};
use snapwarden_model::lease;

use super::record;

pub type LeaseLabels = std::collections::BTreeMap<String, String>;

pub struct Handle {
    pub name: String,
    pub identity: String,
    labels: LeaseLabels,
    duration: Duration,
    leases: Api<Lease>,
    events: Api<Event>,
}

impl Handle {
    pub fn new(client: Client, namespace: &str, name: String, labels: LeaseLabels, duration: Duration) -> Handle {
        let identity = lease::identity(&gethostname::gethostname().to_string_lossy(), fastrand::u64(..));
        let (leases, events) = (Api::namespaced(client.clone(), namespace), Api::namespaced(client, namespace));
        Handle { name, identity, labels, duration, leases, events }
    }

    pub async fn read(&self) -> kube::Result<Option<Lease>> {
        self.leases.get_opt(&self.name).await
    }

    /// Who holds `lease`, unless nobody does or we do.
    pub fn other_holder<'a>(&self, lease: &'a Lease) -> Option<&'a str> {
        lease.spec.as_ref().and_then(record::holder).filter(|holder| *holder != self.identity)
    }

    /// Takes or renews the Lease, provided that it still is as `seen`.
    pub async fn acquire_or_renew(&self, seen: Option<Lease>) -> kube::Result<Lease> {
        let exists = seen.is_some();
        let mut lease = seen.unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        lease.labels_mut().extend(self.labels.clone());
        lease.spec = Some(record::held(lease.spec, &self.identity, self.duration, Timestamp::now()));
        if exists {
            self.leases.replace(&self.name, &PostParams::default(), &lease).await
        } else {
            self.leases.create(&PostParams::default(), &lease).await
        }
    }

    /// Frees the Lease if it is ours. It is read first, because a renewal may have been cut off half way.
    pub async fn release(&self) -> kube::Result<()> {
        if let Some(mut lease) = self.read().await?.filter(|lease| self.other_holder(lease).is_none()) {
            lease.spec = lease.spec.map(|spec| record::released(spec, Timestamp::now()));
            self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }

    /// Records an event on the Lease. The event is only informative, so a failure is ignored.
    pub fn record_event(&self, lease: &Lease, news: &str) -> impl Future<Output = ()> + use<> {
        let now = Some(Time(Timestamp::now()));
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{}.", self.name)), ..ObjectMeta::default() },
            involved_object: lease.object_ref(&()),
            type_: Some("Normal".into()),
            reason: Some("LeaderElection".into()),
            message: Some(format!("{} {news}", self.identity)),
            source: Some(EventSource { component: Some(format!("{}/{}", self.name, self.identity)), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Event::default()
        };
        let events = self.events.clone();
        async move { drop(events.create(&PostParams::default(), &event).await) }
    }
}
