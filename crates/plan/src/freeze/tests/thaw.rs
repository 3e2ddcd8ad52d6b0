//! How a thaw that fails shows.

use serde_json::json;
use snapwarden_model::Time;
use snapwarden_model::record::{Freeze, Variant};
use snapwarden_model::wire::freeze::{PodStatus, Thaw};

use super::pods::{freeze, metadata};
use crate::freeze::result::thaw_event;
use crate::metrics::event_counters;
use crate::types::Role;

#[test]
fn a_thaw_that_is_given_up_counts_for_the_alert_unless_its_freeze_was_deleted() {
    let pod = |thaw: Thaw| -> PodStatus {
        let failure = json!({"message": "after has failed"});
        let pod =
            json!({"name": "db", "uid": "a", "container": "a", "containerID": "a", "thaw": thaw, "failure": failure});
        serde_json::from_value(pod).unwrap()
    };
    let counted = |deleted: Option<Time>, new: Thaw, old: PodStatus| {
        let mut metadata = metadata("freeze");
        metadata["deletionTimestamp"] = json!(deleted);
        let event = thaw_event(Freeze::of(&freeze(metadata)).unwrap(), (&pod(new), &old))?;
        let mut results = event_counters(Role::Operator).iter().flat_map(|counter| counter.results);
        results.find(|(reason, _)| **reason == *event.reason).map(|(_, result)| *result)
    };
    assert_eq!(counted(None, Thaw::GivenUp, pod(Thaw::Owed)), Some("given_up"));
    assert_eq!(counted(None, Thaw::GivenUp, pod(Thaw::GivenUp)), None);
    assert_eq!(counted(None, Thaw::Owed, PodStatus { failure: None, ..pod(Thaw::Owed) }), None);
    assert_eq!(counted(Some(Time::UNIX_EPOCH), Thaw::GivenUp, pod(Thaw::Owed)), None);
}
