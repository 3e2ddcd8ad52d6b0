//! What becomes of restored claims: bound, left for a pod, or stuck.

use std::time::Duration;

use anyhow::{Result, bail};

use super::plan::{self, Restoration};
use crate::api::Pvc;
use crate::api::record::Variant;
use crate::kubectl::api::{Api, Object, text};
use crate::kubectl::progress::Progress;
use crate::kubectl::{output, terminal};

/// Kubernetes puts this on a claim when it hands it to a provisioner, which it does at once unless a pod is needed.
const HANDED_OVER: &str = "volume.kubernetes.io/storage-provisioner";
/// How long that may take.
const HANDOVER: Duration = Duration::from_secs(15);

/// Reports on each claim. With a `timeout`, first waits for it, and leaves its last state in `claims`.
pub async fn follow(
    api: &Api,
    plans: &[Restoration],
    claims: &mut [Option<Object>],
    timeout: Option<Duration>,
    announce: bool,
) -> Result<()> {
    let mut progress = timeout.map(Progress::start);
    for (plan, object) in plans.iter().zip(claims) {
        let mut needs_pod = plan.needs_consumer == Some(true) && object.as_ref().is_none_or(is_unused);
        if let (Some(progress), Some(object), false) = (&mut progress, object.as_mut(), needs_pod) {
            needs_pod = wait(api, plan, object, progress).await?;
        }
        let report = || report(plan, object.as_ref(), needs_pod, announce && timeout.is_some());
        progress.as_ref().map_or_else(report, |progress| progress.aside(report))?;
    }
    Ok(())
}

fn report(plan: &Restoration, object: Option<&Object>, needs_pod: bool, announce: bool) -> Result<()> {
    if needs_pod {
        let claim = &plan.claim;
        terminal::note(format_args!(
            "{claim} stays Pending until a pod uses it, since its class is WaitForFirstConsumer. Keep the snapshot \
             until then."
        ));
    }
    let Some((object, claim)) = object.and_then(|it| Some((it, Pvc::of(&it.record)?))) else { return Ok(()) };
    let requested = || text(&object.json, "/spec/resources/requests/storage").and_then(plan::bytes);
    plan::shortfall(claim, plan.size.or_else(requested)).into_iter().for_each(terminal::warn);
    if announce && claim.volume.is_some() {
        terminal::print(format_args!("{} is bound", output::name(&plan.claim)))?;
    }
    Ok(())
}

/// Ends when the claim is bound or will not be by itself. Says whether it is known to need a pod.
async fn wait(api: &Api, plan: &Restoration, object: &mut Object, progress: &mut Progress) -> Result<bool> {
    let meta = object.record.meta().clone();
    let mut trouble = None;
    loop {
        match Pvc::of(&object.record) {
            Some(claim) if claim.volume.is_some() => return Ok(false),
            Some(claim) if !claim.is_pending() => bail!("{} is {}", meta.key, claim.phase),
            _ => {}
        }
        let event = api.last_event(&object.record).await.unwrap_or_default();
        if text(&event, "/reason") == Some("WaitForFirstConsumer") && is_unused(object) {
            return Ok(true);
        }
        if let (Some("Warning"), Some(message)) = (text(&event, "/type"), text(&event, "/message")) {
            progress.say(format!("current error of {}: {message}", meta.key.name));
            trouble = Some(format!(": {}", terminal::shorten(message, 2000)));
        }
        let is_idle = trouble.is_none() && is_unused(object) && object.annotation(HANDED_OVER).is_none();
        if plan.needs_consumer.is_none() && is_idle && progress.elapsed() > HANDOVER {
            progress.say(format!(
                "no provisioner has been asked for {}. Its class, which you may not read, seems to be \
                 WaitForFirstConsumer: then it stays Pending until a pod uses it.",
                meta.key
            ));
            return Ok(false);
        }
        match progress.next(api, &meta).await? {
            Some(next) => *object = next,
            None => bail!("{}: {} is still Pending{}", progress.timed_out(), meta.key, trouble.unwrap_or_default()),
        }
    }
}

fn is_unused(object: &Object) -> bool {
    Pvc::of(&object.record).is_some_and(|claim| claim.is_pending() && !claim.has_consumer)
}
