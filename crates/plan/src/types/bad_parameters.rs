//! What can be wrong with the parameters of a class.

use snapwarden_model::Str;
use snapwarden_model::keys::RESERVED_PREFIX;

/// The most that the parameters of one call may take as JSON. They are recorded in an annotation, and all annotations
/// of an object share 256 KiB. CSI itself promises drivers no more than 4 KiB.
pub(crate) const MAX_PARAMETER_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadParameters {
    #[error("parameter {0:?} is not known, and the prefix {RESERVED_PREFIX} is reserved")]
    Unknown(Str),
    #[error("{RESERVED_PREFIX}{0}-name and {RESERVED_PREFIX}{0}-namespace must be given together")]
    HalfAPair(&'static str),
    #[error("parameter {key} uses {token:?}, which is not one of its tokens")]
    Token { key: Str, token: Str },
    #[error("parameter {key} comes out as {value:?}, which is not a valid name")]
    Name { key: Str, value: Str },
    #[error("its parameters take {0} bytes, and at most {MAX_PARAMETER_BYTES} can be recorded")]
    TooLarge(usize),
}
