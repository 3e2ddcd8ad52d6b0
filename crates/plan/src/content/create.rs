//! When CreateSnapshot and CreateVolumeGroupSnapshot are called, and how their result is never forgotten.
//!
//! Before each call, the content gets the `being-created` annotation and a record of the request. The annotation is
//! removed only when the handle is in the status, or the driver has shown that it made nothing. Until then the content
//! keeps its finalizer, and the recorded request is sent again, whatever has become of the class and the flags.
//!
//! After an error such as `INTERNAL` the call has ended, but the snapshot may exist. The annotation is then removed,
//! the recorded request says `mayExist`, and a deletion repeats the call. `search.rs` says for how long.

use serde_json::Value;
use snapwarden_model::call::{Call, Certainty};
use snapwarden_model::record::content::{CreateRequest, Source};
use snapwarden_model::{Content, Family, Key, Parameters, Snapshot, Str, keys};

use super::{import, search, status};
use crate::resolve::{class, parameters};
use crate::types::{Attempt, CallResult, CsiMemo, Flow, MemoUpdate, Patch, View, Wait, Write, encode, first};
use crate::{csi_call, report, settle_timeout};

pub fn plan(view: &View, content: &Content, volumes: &[Str]) -> Flow {
    if content.status.handle.is_some() {
        return poll(view, content, volumes);
    }
    if !content.being_created && !content.is_replayed() {
        if content.being_deleted {
            return Ok(());
        }
        if let Some(refusal) = &content.gave_up {
            return Err(Wait::GaveUp { snapshot: content.snapshot.clone(), refusal: refusal.clone() }.into());
        }
    }
    csi_call::check_family(view, content.family)?;
    let request = match &content.request {
        Some(recorded) if content.being_created => (**recorded).clone(),
        Some(recorded) if recorded.may_exist && content.being_deleted => (**recorded).clone(),
        // A corrected class takes effect, but only the same name can find what an earlier call has left.
        Some(recorded) if recorded.may_exist => {
            CreateRequest { parameters: from_class(view, content)?.parameters, ..(**recorded).clone() }
        }
        _ => from_class(view, content)?,
    };
    let call = call(content, &request, volumes);
    csi_call::prepare(view, &call, content.secret.as_ref())?;

    let (memo, names) = (&view.memo().csi, content.family.names());
    if !content.being_created || memo.unsent_attempt(content.last_attempt()).is_none() {
        let is_resolved = view
            .memo()
            .status
            .shown_error
            .as_ref()
            .is_some_and(|ours| report::says(&content.status.error, &ours.message));
        first(Patch::of(&content.meta).when(is_resolved, |it| it.status("error", Value::Null)).to("clear an error"))?;

        let attempt = Attempt::after(content.last_attempt(), content.being_created);
        let mark = Patch::of(&content.meta)
            .add_finalizer(names.content_finalizer)
            .annotate(names.being_created, "yes")
            .annotate(keys::CREATE_REQUEST, encode(&CreateRequest { attempt: attempt.number, ..request }));
        first(
            mark.to("mark the content as being created")
                .map(|write| write.with_memo_update(MemoUpdate::MarkedBeingCreated(attempt))),
        )?;
    }
    view.confirm(&content.meta)?;
    Err(csi_call::request(content, call, content.secret.as_ref()))
}

/// Removes the `being-created` annotation once no call can have made a snapshot that is not recorded.
pub fn update_being_created(view: &View, content: &Content) -> Flow {
    let memo = &view.memo().csi;
    if !content.being_created {
        first(record_replacement(content, memo))?;
        return restore_being_created(view, content, memo);
    }
    let unmark = Patch::of(&content.meta).unannotate(content.family.names().being_created);
    // On an import or a group's member, the annotation is a leftover that a backup tool has restored.
    let is_recorded = content.status.handle.is_some() || !matches!(content.source, Source::Volumes(_));
    // A deletion drops a call that is yet to be sent, unless that call is its own replay.
    let is_unwanted = content.being_deleted && !content.is_replayed();
    let never_sent = is_unwanted && memo.unsent_attempt(content.last_attempt()).is_some_and(|attempt| attempt.alone);
    if content.status.ready && is_awaited(view, content) {
        return Ok(());
    }
    if is_recorded || never_sent {
        let is_found = content.status.handle.is_some() && content.unsettled_request().is_some();
        let ended = unmark
            .when(content.refusals > 0, |it| it.unannotate(keys::REFUSALS))
            .when(content.is_ours && content.status.ready, |it| it.unannotate(keys::CREATED_AT))
            .when(is_found, |it| record_may_exist(it, content, false));
        return first(ended.to("remove the being-created annotation"));
    }
    let Some(CallResult { call: call @ Call::CreateSnapshot { .. }, outcome: Err(failure), .. }) = &memo.last_call
    else {
        return Ok(());
    };
    if !memo.settles(content.last_attempt(), failure) {
        if memo.unsent_attempt(content.last_attempt()).is_none() && is_out_of_time(view, content) {
            first(record_may_exist(unmark, content, true).to("stop waiting for the outcome of the create call"))?;
        }
        return Ok(());
    }
    let unmark = unmark.when(failure.certainty == Certainty::MayExist, |it| record_may_exist(it, content, true));
    let refusals = content.refusals.saturating_add(1);
    let counted = match view.at.settings.max_create_attempts {
        None => unmark,
        Some(limit) if refusals < limit => unmark.annotate(keys::REFUSALS, refusals.to_string()),
        Some(_) => {
            unmark.unannotate(keys::REFUSALS).annotate(keys::GAVE_UP, status::message(content, call, failure, false))
        }
    };
    first(counted.to("end a refused attempt"))
}

/// Whether a deletion has waited long enough for the outcome of a create call.
fn is_out_of_time(view: &View, content: &Content) -> bool {
    settle_timeout::has_timed_out(view) && !search::is_kept_for_listed_snapshot(view, content)
}

fn record_may_exist<'a>(patch: Patch<'a>, content: &Content, may_exist: bool) -> Patch<'a> {
    let changed = content.request.as_deref().filter(|request| request.may_exist != may_exist);
    patch.with(changed, |it, request| {
        it.annotate(keys::CREATE_REQUEST, encode(&CreateRequest { may_exist, ..request.clone() }))
    })
}

/// Some drivers discard a snapshot that is in error, and answer the next poll by taking another. That one is of a later
/// moment, so it is never shown as ready, but a deletion has to find it.
fn record_replacement(content: &Content, memo: &CsiMemo) -> Option<Write> {
    let Some(CallResult { call: Call::CreateSnapshot { .. }, outcome: Err(failure), .. }) = &memo.last_call else {
        return None;
    };
    let is_replaced =
        content.status.handle.is_some() && failure.code == "OK" && failure.certainty == Certainty::MayExist;
    Patch::of(&content.meta).when(is_replaced, |it| record_may_exist(it, content, true)).to("record a second snapshot")
}

/// Whether the snapshot has yet to be shown as bound to `content`. A user is waiting for that write, so it goes first.
fn is_awaited(view: &View, content: &Content) -> bool {
    let snapshot = view.at.settings.role.is_controller().then(|| view.get::<Snapshot>(&content.snapshot)).flatten();
    let is_unbound = |it: &Snapshot| content.is_for(it) && it.status.content.is_none() && !it.meta.is_terminating();
    !content.meta.is_terminating() && snapshot.is_some_and(is_unbound)
}

/// Puts the `being-created` annotation back if it has gone while our call's outcome is unknown. external-snapshotter's
/// controller replaces all of a content's annotations from its cache, and can wipe it.
fn restore_being_created(view: &View, content: &Content, memo: &CsiMemo) -> Flow {
    let (Some(attempt), Some(CallResult { call: Call::CreateSnapshot { .. }, outcome: Err(failure), .. })) =
        (memo.attempt, &memo.last_call)
    else {
        return Ok(());
    };
    let is_last = attempt.sent && attempt.number >= content.last_attempt() && content.status.handle.is_none();
    let is_unknown = is_last && !memo.settles(attempt.number, failure) && !is_out_of_time(view, content);
    let mark = content.family.names().being_created;
    first(
        Patch::of(&content.meta)
            .when(is_unknown, |it| it.annotate(mark, "yes"))
            .to("restore the being-created annotation"),
    )
}

/// The CreateSnapshot request for a snapshot whose class has these parameters.
pub fn request(view: &View, snapshot: &Key, uid: &str, content: &Key, of_class: &Parameters) -> CreateRequest {
    let settings = view.at.settings;
    let family = content.kind.family().unwrap_or(Family::Single);
    let mut parameters = parameters::for_driver(of_class);
    if settings.extra_metadata {
        parameters.extend(parameters::metadata(family, snapshot, content));
    }
    CreateRequest { name: settings.naming(family).name(uid), parameters, attempt: 0, may_exist: false }
}

/// Repeats CreateSnapshot until the snapshot is ready. Unlike ListSnapshots, that can report a failed upload.
pub fn poll(view: &View, content: &Content, volumes: &[Str]) -> Flow {
    let request = match content.request.as_deref().cloned().map_or_else(|| from_class(view, content), Ok) {
        Ok(request) => request,
        Err(_) if import::can_list(view, content) => return import::plan(view, content),
        Err(wait) => return Err(wait.into()),
    };
    let call = call(content, &request, volumes);
    csi_call::prepare(view, &call, content.secret.as_ref())?;
    // If the snapshot had been deleted meanwhile, this call would take a new one.
    view.confirm(&content.meta)?;
    Err(csi_call::request(content, call, content.secret.as_ref()))
}

fn from_class(view: &View, content: &Content) -> Result<CreateRequest, Wait> {
    let key = &content.meta.key;
    let uid = content.snapshot_uid.as_ref().ok_or_else(|| Wait::ContentUnbound(key.clone()))?;
    let Some(name) = &content.class else {
        return Ok(request(view, &content.snapshot, uid, key, &Parameters::new()));
    };
    let class = class::named(view, content.family, name)?;
    class::check_driver(class, key, &content.driver)?;
    // external-snapshotter marks a content as being created before it checks the reserved keys. So that such a content
    // can be deleted, the repeated call leaves those keys out.
    let check = if content.being_deleted { parameters::check_size } else { parameters::check };
    check(&class.parameters).map_err(|bad| bad.of(class))?;
    Ok(request(view, &content.snapshot, uid, key, &class.parameters))
}

fn call(content: &Content, request: &CreateRequest, volumes: &[Str]) -> Call {
    let CreateRequest { name, parameters, .. } = request.clone();
    Call::CreateSnapshot { family: content.family, name, volumes: volumes.to_vec(), parameters }
}
