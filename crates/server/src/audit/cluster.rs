//! Reads one driver's objects from the API server.

use anyhow::{Context, Result};
use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use snapwarden_client::rest::{self, Error, Resource};
use snapwarden_model::record::Variant;
use snapwarden_model::{Class, Content, Family, Kind, Pv, Record};

/// The audit shares the memory limit of the container that it is run in, so it holds only one page as JSON.
const PAGE_OBJECTS: u32 = 250;

pub struct Cluster<'a> {
    pub client: &'a Client,
    pub driver: &'a str,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: kube::core::ListMeta,
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

impl Cluster<'_> {
    /// The contents of both families. It fails on one that does not decode, which could stand for any snapshot.
    pub async fn contents(&self) -> Result<Vec<Content>> {
        let mut contents = self.list(Kind::Content(Family::Single), |it: &Content| &it.driver).await?;
        // Without group contents, the members of a group are still known by their own contents.
        contents.extend(
            optional(self.list(Kind::Content(Family::Group), |it: &Content| &it.driver).await)?.into_iter().flatten(),
        );
        Ok(contents)
    }

    pub async fn classes(&self) -> Result<Vec<Class>> {
        self.list(Kind::Class(Family::Single), |it: &Class| &it.driver).await
    }

    /// `None` if they may not be listed, as with the sidecar's role alone.
    pub async fn pvs(&self) -> Result<Option<Vec<Pv>>> {
        optional(self.list(Kind::Pv, |it: &Pv| it.csi.as_ref().map_or("", |csi| &csi.driver)).await)
    }

    async fn list<T: Variant + Clone>(&self, kind: Kind, driver: fn(&T) -> &str) -> Result<Vec<T>> {
        let mut outcome = Ok(Vec::new());
        for version in kind.versions() {
            outcome = self.list_in(kind, version, driver).await;
            if !matches!(outcome.as_ref().map_err(anyhow::Error::downcast_ref), Err(Some(Error::NotServed(_)))) {
                break;
            }
        }
        outcome.with_context(|| format!("cannot list {}", kind.plural()))
    }

    async fn list_in<T: Variant + Clone>(&self, kind: Kind, version: &str, driver: fn(&T) -> &str) -> Result<Vec<T>> {
        let resource = Resource::of(self.client, kind, version, "");
        let (mut params, mut found) = (ListParams::default().limit(PAGE_OBJECTS), Vec::new());
        loop {
            let json = rest::read(resource.list(&params).await?).await?;
            let page: Page = serde_json::from_str(&json)?;
            for item in page.items {
                let record = Record::decode(kind, item.get())?;
                if let (Record::Unreadable(it), Kind::Content(_)) = (&record, kind) {
                    anyhow::bail!("{} cannot be decoded: {}", it.meta.key, it.reason);
                }
                found.extend(T::of(&record).filter(|it| driver(it) == self.driver).cloned());
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }
}

/// Turns a list that the cluster does not serve, or does not allow, into `None`.
fn optional<T>(listed: Result<T>) -> Result<Option<T>> {
    match listed {
        Err(error) if matches!(error.downcast_ref(), Some(Error::Forbidden(_) | Error::NotServed(_))) => Ok(None),
        listed => listed.map(Some),
    }
}
