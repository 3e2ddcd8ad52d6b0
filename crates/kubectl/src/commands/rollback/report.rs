//! Follows a rollback, and prints how to delete the old volume and how to undo.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use snapwarden_model::Key;
use snapwarden_model::record::{Rollback, Variant};
use snapwarden_model::wire::rollback::Phase;
use snapwarden_plan::rollback::previous_names;

use crate::cluster::api::{Api, Object};
use crate::cluster::connection::Connection;
use crate::output::progress::Progress;
use crate::output::terminal;

/// A running operator takes up a rollback well within this.
const ACKNOWLEDGEMENT: Duration = Duration::from_secs(10);

pub struct RollbackReport<'a> {
    pub api: &'a Api,
    pub connection: &'a Connection,
    /// Whether standard output is free for sentences.
    pub is_for_people: bool,
}

impl RollbackReport<'_> {
    /// The rollback once it has ended.
    pub async fn follow(&self, created: &Object, limit: Duration) -> Result<Object> {
        let meta = created.record.meta();
        let mut progress = Progress::start(limit);
        while let Some(object) = progress.next(self.api, meta).await? {
            let rollback = rollback(&object)?;
            if rollback.has_ended() {
                drop(progress);
                for pvc in &rollback.status.claims {
                    if rollback.status.phase == Some(Phase::Succeeded) {
                        self.say(format!("persistentvolumeclaim/{} rolled back", pvc.name))?;
                    }
                    pvc.previous.iter().try_for_each(|previous| self.advise("is", &pvc.name, previous))?;
                }
                return Ok(object);
            }
            match &rollback.status.message {
                Some(message) if rollback.status.outcome.is_none() => progress.say(message.to_string()),
                None if rollback.status.phase.is_none() && progress.elapsed() > ACKNOWLEDGEMENT => {
                    progress.say("no operator has taken up the rollback yet: is `snapwarden operator` running?".into());
                }
                _ => {}
            }
        }
        let cancel = self.kubectl(&["delete", "snapshotrollback", &meta.key.name]);
        bail!("{}. The rollback goes on; `{cancel}` cancels it", progress.timed_out())
    }

    /// For a rollback that has only just been created.
    pub async fn forecast(&self, created: &Object, replaced: &[Key]) -> Result<()> {
        let reference = rollback(created)?.reference();
        self.say(format!("To follow it:  {}", self.kubectl(&["get", "snapshotrollback", &reference.name, "--watch"])))?;
        for key in replaced {
            for previous in previous_names(&reference, &key.name) {
                if self.api.get(&previous).await.is_err() {
                    self.advise("will be", &key.name, &previous.name)?;
                    break;
                }
            }
        }
        Ok(())
    }

    fn advise(&self, tense: &str, pvc: &str, previous: &str) -> Result<()> {
        self.say(format!("The previous volume of {pvc} {tense} kept as the PVC {previous}."))?;
        let undo = self.kubectl(&["volumesnapshot", "rollback", "--from-claim", previous, "--to", pvc]);
        self.say(format!("  To undo:       {undo}"))?;
        self.say(format!("  To delete it:  {}", self.kubectl(&["delete", "pvc", previous])))?;
        self.say("  On some storage, deleting a volume also deletes its snapshots.".into())
    }

    fn kubectl(&self, words: &[&str]) -> String {
        let flags = self.connection.flags();
        let flags = ["-n", &self.api.namespace].into_iter().chain(flags.iter().map(String::as_str));
        format!("kubectl {}", terminal::quote(words.iter().copied().chain(flags)))
    }

    fn say(&self, line: String) -> Result<()> {
        match self.is_for_people {
            true => terminal::print(terminal::clean(line))?,
            false => terminal::note(line),
        }
        Ok(())
    }
}

pub fn ensure_not_failed(object: &Object) -> Result<()> {
    let Rollback { meta, status, .. } = rollback(object)?;
    match status.phase {
        Some(Phase::Failed) => bail!("{} failed: {}", meta.key, status.message.as_deref().unwrap_or_default()),
        _ => Ok(()),
    }
}

fn rollback(object: &Object) -> Result<&Rollback> {
    Rollback::of(&object.record).with_context(|| format!("{} cannot be decoded", object.record.key()))
}
