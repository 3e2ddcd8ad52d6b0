//! The ConversionReview: a batch of objects in, and all of them or one failure out.

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::convert::{Object, convert};

const API_VERSION: &str = "apiextensions.k8s.io/v1";
const KIND: &str = "ConversionReview";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the body is not a {KIND}: {0}")]
    Json(serde_json::Error),
    #[error("the body is not a {KIND} of {API_VERSION}")]
    Type,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RequestReview<'a> {
    api_version: String,
    kind: String,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired_api_version: String,
    /// Parsed one at a time: a tree of JSON values takes many times the memory of its text.
    #[serde(borrow)]
    objects: Option<Vec<&'a RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResponseReview {
    api_version: &'static str,
    kind: &'static str,
    response: Response,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: String,
    result: Status,
    converted_objects: Vec<Box<RawValue>>,
}

#[derive(Serialize)]
#[serde(tag = "status")]
enum Status {
    Success,
    Failure { message: String },
}

pub fn answer(json: &[u8]) -> Result<ResponseReview, Error> {
    let RequestReview { api_version, kind, request } = serde_json::from_slice(json).map_err(Error::Json)?;
    if api_version != API_VERSION || kind != KIND {
        return Err(Error::Type);
    }
    let converted = request.objects.into_iter().flatten().enumerate().map(|(index, object)| {
        convert_text(object, &request.desired_api_version).map_err(|error| format!("object {index}: {error}"))
    });
    let (result, converted_objects) = match converted.collect() {
        Ok(objects) => (Status::Success, objects),
        Err(message) => {
            tracing::warn!(reason = message, "Refused a conversion");
            (Status::Failure { message }, Vec::new())
        }
    };
    let response = Response { uid: request.uid, result, converted_objects };
    Ok(ResponseReview { api_version: API_VERSION, kind: KIND, response })
}

fn convert_text(json: &RawValue, to: &str) -> anyhow::Result<Box<RawValue>> {
    let object: Object = serde_json::from_str(json.get())?;
    Ok(to_raw_value(&convert(object, to)?)?)
}
