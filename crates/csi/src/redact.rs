//! Removes secrets from a driver's messages and truncates them, because drivers quote their requests in errors.

use secrecy::ExposeSecret;
use snapwarden_model::call::{Access, Call, Failure, Outcome, Reply, Secrets};

const MAX_MESSAGE_BYTES: usize = 4096;
const TRUNCATION_MARK: &str = "... [truncated]";
const PLACEHOLDER: &str = "[redacted]";

/// A value this short counts only as a whole word, or the mount option `ro` would be redacted from "error".
const SHORT_BYTES: usize = 3;

pub fn outcome(mut outcome: Outcome, call: &Call, secrets: &Secrets) -> Outcome {
    let message = match &mut outcome {
        Err(failure) => &mut failure.message,
        Ok(Reply::Validated { message, .. }) => message,
        Ok(_) => return outcome,
    };
    *message = shorten(hide(message, sensitive(call, secrets)));
    outcome
}

/// For a call whose only sensitive values are its secrets.
pub fn failure(failure: Failure, secrets: &Secrets) -> Failure {
    let values = secrets.values().map(ExposeSecret::expose_secret).collect();
    Failure { message: shorten(hide(&failure.message, values)), ..failure }
}

fn sensitive<'a>(call: &'a Call, secrets: &'a Secrets) -> Vec<&'a str> {
    let mut values: Vec<_> = secrets.values().map(ExposeSecret::expose_secret).collect();
    if let Call::CreateVolume { capabilities, .. } | Call::ValidateVolumeCapabilities { capabilities, .. } = call {
        for capability in capabilities {
            let Access::Mount { options, .. } = &capability.access else { continue };
            for option in options.0.iter().flat_map(|options| options.split(',')) {
                values.push(option);
                values.extend(option.split_once('=').map(|(_, value)| value));
            }
        }
    }
    values
}

/// Finds every value before it replaces any, so that values that overlap leave nothing of each other behind.
fn hide(text: &str, values: Vec<&str>) -> String {
    let mut hidden = vec![false; text.len()];
    // A Secret made from a file ends in a newline, which the driver may have dropped.
    for value in values.into_iter().map(str::trim).filter(|value| !value.is_empty()) {
        for (start, _) in text.match_indices(value) {
            let end = start + value.len();
            let in_word =
                text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
            if value.len() > SHORT_BYTES || !in_word {
                hidden[start..end].fill(true);
            }
        }
    }
    let mut shown = String::new();
    for (at, character) in text.char_indices() {
        if !hidden[at] {
            shown.push(character);
        } else if at == 0 || !hidden[at - 1] {
            shown.push_str(PLACEHOLDER);
        }
    }
    shown
}

pub fn shorten(text: String) -> String {
    if text.len() <= MAX_MESSAGE_BYTES {
        return text;
    }
    [&text[..text.floor_char_boundary(MAX_MESSAGE_BYTES - TRUNCATION_MARK.len())], TRUNCATION_MARK].concat()
}

#[cfg(test)]
mod tests {
    use snapwarden_model::call::{AccessMode, Capability, Failure};
    use snapwarden_model::source::MountOptions;

    use super::*;

    fn shown(text: &str, secrets: &[&str], options: &[&str]) -> String {
        let options = MountOptions(options.iter().map(|option| option.to_string()).collect());
        let capability =
            Capability { access: Access::Mount { fs_type: "".into(), options }, mode: AccessMode::SingleNodeWriter };
        let call = Call::ValidateVolumeCapabilities {
            volume: "v".into(),
            context: Default::default(),
            parameters: Default::default(),
            capabilities: vec![capability],
        };
        let secrets = secrets.iter().map(|value| (format!("key-{value}"), (*value).into())).collect();
        outcome(Err(Failure::malformed(text)), &call, &secrets).unwrap_err().message
    }

    #[test]
    fn secrets_and_mount_options_are_hidden_and_the_rest_is_kept() {
        assert_eq!(shown("bad login hunter2\n\"é\"", &["hunter2\n", ""], &[]), "bad login [redacted]\n\"é\"");
        assert_eq!(shown("abcdef!", &["abcd", "cdef"], &[]), "[redacted]!");
        assert_eq!(
            shown("error: ro,pass=s3cret: s3cret is wrong", &[], &["ro", "pass=s3cret"]),
            "error: [redacted],[redacted]: [redacted] is wrong"
        );
    }

    #[test]
    fn a_long_message_is_truncated_without_exposing_part_of_a_secret() {
        let text = format!("{}hunter2hunter2{}", "é".repeat(2037), "x".repeat(1 << 20));
        let message = shown(&text, &["hunter2hunter2"], &[]);
        assert!(message.len() <= MAX_MESSAGE_BYTES && message.ends_with(TRUNCATION_MARK));
        assert!(!message.contains("hun"));
    }
}
