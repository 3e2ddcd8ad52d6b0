//! Asks the driver what the storage holds. ListSnapshots is the only call that it makes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use kube::Client;
use snapwarden_csi as csi;
use snapwarden_model::call::{Call, CsiSnapshot, Failure, Reply, SecretRef, Secrets, SnapshotIds};
use snapwarden_model::{Class, Content, Family, Key, Str};
use snapwarden_plan::resolve::parameters;

use crate::runner;

pub struct Storage<'a> {
    pub driver: &'a csi::Driver,
    /// For reading Secrets.
    pub client: &'a Client,
    pub classes: &'a [Class],
    pub timeout: Duration,
    /// The Secrets that have been read so far.
    pub secrets: BTreeMap<Option<SecretRef>, Secrets>,
}

impl Storage<'_> {
    /// The Secrets to list with, where `None` stands for a call without one. Each may open another account or pool.
    pub fn list_secrets(&self, contents: &[Content]) -> BTreeSet<Option<SecretRef>> {
        // A template with a content's name gives one Secret for each content, and the first must do for its class.
        let of_class = |class: &Class| {
            let content = contents.iter().find(|content| content.class.as_ref() == Some(&class.meta.key.name));
            let nameless = Key::content(Family::Single, "");
            parameters::list_secret(class, content.map_or(&nameless, |content| &content.meta.key)).ok()
        };
        let mut secrets: BTreeSet<_> = self.classes.iter().filter_map(of_class).collect();
        if secrets.is_empty() {
            secrets.insert(contents.iter().find_map(|content| self.secret_of(content)));
        }
        secrets
    }

    /// The Secret with which the sidecar would look `content` up.
    pub fn secret_of(&self, content: &Content) -> Option<SecretRef> {
        let class = self.classes.iter().find(|class| content.class.as_ref() == Some(&class.meta.key.name));
        let of_class = class.and_then(|class| parameters::list_secret(class, &content.meta.key).ok()?);
        of_class.or_else(|| content.group().and(content.secret.clone()))
    }

    pub async fn list(&mut self, secret: &Option<SecretRef>) -> Result<Vec<CsiSnapshot>> {
        let (driver, timeout) = (self.driver, self.timeout);
        driver.list_all(self.read(secret).await?, timeout).await.map_err(describe)
    }

    /// The snapshot with this handle, or `None` if the driver says that there is none.
    pub async fn find(&mut self, handle: &Str, secret: &Option<SecretRef>) -> Result<Option<CsiSnapshot>> {
        let call =
            Call::ListSnapshots(SnapshotIds { family: Family::Single, handle: handle.clone(), members: Vec::new() });
        let (driver, timeout) = (self.driver, self.timeout);
        match driver.call(&call, self.read(secret).await?, timeout).await.map_err(describe)? {
            Reply::Snapshot(snapshot) => Ok(Some(snapshot)),
            _ => Ok(None),
        }
    }

    async fn read(&mut self, secret: &Option<SecretRef>) -> Result<&Secrets> {
        if let Some(address) = secret.as_ref().filter(|_| !self.secrets.contains_key(secret)) {
            ensure!(address.is_valid(), "{address} is not a valid name");
            let data = runner::read_secret(self.client, address).await;
            self.secrets.insert(secret.clone(), data.map_err(|error| anyhow!("cannot read {address}: {error}"))?);
        }
        Ok(self.secrets.entry(secret.clone()).or_default())
    }
}

fn describe(Failure { code, message, .. }: Failure) -> anyhow::Error {
    match code {
        "OK" => anyhow!("ListSnapshots failed: {message}"),
        code => anyhow!("ListSnapshots failed with {code}: {message}"),
    }
}
