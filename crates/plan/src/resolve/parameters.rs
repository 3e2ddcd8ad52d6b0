//! Class parameters: which go to the driver, and which name a Secret.

use snapwarden_model::call::SecretRef;
use snapwarden_model::keys::RESERVED_PREFIX;
use snapwarden_model::{Class, Family, Key, Parameters, Str, names};

use crate::types::{BadParameters, MAX_PARAMETER_BYTES, encode};

/// The parameters that go to the driver: all that are not reserved.
pub(crate) fn for_driver(parameters: &Parameters) -> Parameters {
    parameters
        .iter()
        .filter(|(key, _)| !key.starts_with(RESERVED_PREFIX))
        .map(|(k, v)| (k.clone(), v.clone()))
        .collect()
}

/// Refuses a mistyped reserved key, and parameters that are too large to record.
pub fn check(parameters: &Parameters) -> Result<(), BadParameters> {
    let known = |key: &str| {
        let stem = key.strip_suffix("-name").or_else(|| key.strip_suffix("-namespace"));
        let mut stems = Family::ALL.map(Family::names).into_iter();
        stems.any(|names| stem == Some(names.secret_parameter) || stem == Some(names.list_secret_parameter))
    };
    match parameters.keys().find(|key| key.strip_prefix(RESERVED_PREFIX).is_some_and(|key| !known(key))) {
        Some(key) => Err(BadParameters::Unknown(excerpt(key))),
        None => check_size(parameters),
    }
}

pub(crate) fn check_size(parameters: &Parameters) -> Result<(), BadParameters> {
    match encode(parameters).len() {
        0..=MAX_PARAMETER_BYTES => Ok(()),
        bytes => Err(BadParameters::TooLarge(bytes)),
    }
}

/// What `--extra-create-metadata` adds.
pub(crate) fn metadata(family: Family, snapshot: &Key, content: &Key) -> Parameters {
    let token = family.names().token;
    [("/name", &snapshot.name), ("/namespace", &snapshot.namespace), ("content/name", &content.name)]
        .map(|(field, value)| (format!("{RESERVED_PREFIX}{token}{field}"), value.to_string()))
        .into()
}

/// The Secret for creating and deleting `content`.
pub fn secret(class: &Class, snapshot: &Key, content: &Key) -> Result<Option<SecretRef>, BadParameters> {
    let names = class.family.names();
    let tokens = [
        Token::anywhere(format!("{}content.name", names.token), &content.name),
        Token::anywhere(format!("{}.namespace", names.token), &snapshot.namespace),
        Token::in_names(format!("{}.name", names.token), &snapshot.name),
    ];
    resolve(&class.parameters, names.secret_parameter, &tokens)
}

/// The Secret for ListSnapshots or GetVolumeGroupSnapshot.
pub fn list_secret(class: &Class, content: &Key) -> Result<Option<SecretRef>, BadParameters> {
    let names = class.family.names();
    let tokens = [Token::anywhere(format!("{}content.name", names.token), &content.name)];
    resolve(&class.parameters, names.list_secret_parameter, &tokens)
}

/// The Secret with which external-provisioner made `volume` for `pvc`.
pub(crate) fn provisioner_secret(
    parameters: &Parameters,
    pvc: &Key,
    volume: &str,
) -> Result<Option<SecretRef>, BadParameters> {
    let tokens = [
        Token::anywhere("pv.name".into(), volume),
        Token::anywhere("pvc.namespace".into(), &pvc.namespace),
        Token::in_names("pvc.name".into(), &pvc.name),
    ];
    resolve(parameters, "provisioner-secret", &tokens)
}

struct Token<'a> {
    name: String,
    value: &'a str,
    /// A value that a tenant chooses must not pick the namespace, or it would reach other tenants' Secrets.
    in_namespace: bool,
}

impl<'a> Token<'a> {
    fn anywhere(name: String, value: &'a str) -> Token<'a> {
        Token { name, value, in_namespace: true }
    }

    fn in_names(name: String, value: &'a str) -> Token<'a> {
        Token { name, value, in_namespace: false }
    }
}

fn resolve(parameters: &Parameters, stem: &'static str, tokens: &[Token]) -> Result<Option<SecretRef>, BadParameters> {
    let template = |part: &str| parameters.get_key_value(&format!("{RESERVED_PREFIX}{stem}-{part}"));
    match (template("name"), template("namespace")) {
        (None, None) => Ok(None),
        (Some(name), Some(namespace)) => Ok(Some(SecretRef {
            name: expand(name, tokens.iter(), names::is_subdomain)?,
            namespace: expand(namespace, tokens.iter().filter(|token| token.in_namespace), names::is_label)?,
        })),
        _ => Err(BadParameters::HalfAPair(stem)),
    }
}

fn expand<'a>(
    (key, template): (&String, &String),
    tokens: impl Iterator<Item = &'a Token<'a>> + Clone,
    is_valid: fn(&str) -> bool,
) -> Result<Str, BadParameters> {
    let mut parts = template.split("${");
    let mut value = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let known = part.split_once('}').and_then(|(name, rest)| {
            let token = tokens.clone().find(|token| token.name == name)?;
            Some([token.value, rest])
        });
        let unknown = || {
            let token = format!("${{{}", part.split_inclusive('}').next().unwrap_or_default());
            BadParameters::Token { key: key.as_str().into(), token: excerpt(&token) }
        };
        value.extend(known.ok_or_else(unknown)?);
    }
    if is_valid(&value) {
        return Ok(value.into());
    }
    Err(BadParameters::Name { key: key.as_str().into(), value: excerpt(&value) })
}

/// Enough of a user's text to recognise it in a message.
pub(crate) fn excerpt(text: &str) -> Str {
    text.chars().take(300).collect::<String>().into()
}
