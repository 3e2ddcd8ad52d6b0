//! What a gRPC result says about the storage.

use std::error::Error;

use snapwarden_model::call::{Certainty, Failure};
use tonic::{Code, Status};

/// Classifies a failed call. A status with a `source` arose on our side, and one without came from the driver.
pub fn classify(status: &Status) -> Failure {
    let (certainty, transient) = match status.code() {
        _ if status.source().is_some() => (Certainty::Unknown, true),
        Code::Cancelled | Code::DeadlineExceeded | Code::Aborted | Code::Unavailable => (Certainty::Unknown, true),
        Code::Ok => (Certainty::Unknown, false),
        // Drivers say these when a wait or a read-back fails after the work is done.
        Code::Unknown | Code::Internal | Code::DataLoss | Code::NotFound => (Certainty::MayExist, false),
        // Drivers check credentials and limits before they look the name up.
        Code::PermissionDenied | Code::Unauthenticated | Code::FailedPrecondition => (Certainty::Refused, false),
        Code::ResourceExhausted => (Certainty::Refused, true),
        // These are about the request itself, so every earlier attempt would have ended in them too.
        Code::InvalidArgument | Code::AlreadyExists | Code::OutOfRange | Code::Unimplemented => {
            (Certainty::Settled, false)
        }
    };
    let (code, message) = (spelling(status.code()), status.message().to_owned());
    Failure { code, message, certainty, transient, answered: status.source().is_none() }
}

/// The name that Go gives a code, which is what dashboards and alerts match on.
pub(super) fn spelling(code: Code) -> &'static str {
    match code {
        Code::Ok => "OK",
        Code::Cancelled => "Canceled",
        Code::Unknown => "Unknown",
        Code::InvalidArgument => "InvalidArgument",
        Code::DeadlineExceeded => "DeadlineExceeded",
        Code::NotFound => "NotFound",
        Code::AlreadyExists => "AlreadyExists",
        Code::PermissionDenied => "PermissionDenied",
        Code::ResourceExhausted => "ResourceExhausted",
        Code::FailedPrecondition => "FailedPrecondition",
        Code::Aborted => "Aborted",
        Code::OutOfRange => "OutOfRange",
        Code::Unimplemented => "Unimplemented",
        Code::Internal => "Internal",
        Code::Unavailable => "Unavailable",
        Code::DataLoss => "DataLoss",
        Code::Unauthenticated => "Unauthenticated",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::local;

    fn codes_where(test: impl Fn(&Failure) -> bool) -> String {
        let failures = (1..=16).map(|code| classify(&Status::new(Code::from_i32(code), "")));
        failures.filter(test).map(|failure| failure.code).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_code_that_a_driver_sends_has_its_certainty() {
        assert_eq!(codes_where(|f| f.certainty == Certainty::Unknown), "Canceled DeadlineExceeded Aborted Unavailable");
        assert_eq!(
            codes_where(|f| f.certainty == Certainty::Settled),
            "InvalidArgument AlreadyExists OutOfRange Unimplemented"
        );
        assert_eq!(codes_where(|f| f.certainty == Certainty::MayExist), "Unknown NotFound Internal DataLoss");
        assert_eq!(codes_where(|f| f.transient), "Canceled DeadlineExceeded ResourceExhausted Aborted Unavailable");
    }

    #[test]
    fn a_status_made_on_our_side_proves_nothing() {
        for code in (1..=16).map(Code::from_i32) {
            assert_eq!(classify(&local(code, "")).certainty, Certainty::Unknown, "{code:?}");
        }
    }
}
