//! The webhook's two paths, and the formats and limits of a request.

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, StatusCode};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::timeout;

use super::budget::{Budget, Charged};
use super::review;

/// How long a handshake may take, and a request's body, and a connection's last request.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The API server may send a whole list in one review. This is 10,000 contents of 6 KiB, or 40 of the largest objects
/// that etcd stores.
const MAX_BODY: usize = 64 << 20;
/// For the bodies of all requests together: the largest, and room for ordinary ones beside it.
const BUDGET: usize = MAX_BODY + (16 << 20);

const JSON: &str = "application/json";
const YAML: &str = "application/yaml";

pub fn router() -> Router {
    Router::new().route("/readyz", get("ok")).route("/convert", post(convert)).with_state(Budget::new(BUDGET))
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("Content-Type must be {JSON} or {YAML}")]
    ContentType,
    #[error("Accept must allow {JSON} or {YAML}")]
    Accept,
    #[error("the body is larger than {} MiB", MAX_BODY >> 20)]
    TooLarge,
    #[error("the requests in progress take up all {} MiB; try again", BUDGET >> 20)]
    Busy,
    #[error("the body took longer than {TIME_LIMIT:?} to arrive")]
    TooSlow,
    #[error("cannot read the body: {0}")]
    Unreadable(axum::BoxError),
    #[error(transparent)]
    Review(#[from] review::Error),
    #[error("cannot write the answer: {0}")]
    Unwritable(axum::BoxError),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let code = match self {
            Self::ContentType | Self::Accept | Self::Unreadable(_) | Self::Review(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Busy => StatusCode::SERVICE_UNAVAILABLE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Unwritable(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let reason = self.to_string();
        tracing::warn!(reason, "Refused a request");
        (code, reason).into_response()
    }
}

async fn convert(State(budget): State<Budget>, headers: HeaderMap, body: Body) -> Result<Response, Refusal> {
    let (sent, wanted) = (Format::sent(&headers)?, Format::wanted(&headers)?);
    let request = timeout(TIME_LIMIT, read(body, &budget)).await.map_err(|_| Refusal::TooSlow)??;
    // Nothing is awaited from here on, so only one request at a time has the copies that converting takes.
    let answer = review::answer(&sent.to_json(request.as_ref()).map_err(Refusal::Unreadable)?)?;
    let (media_type, text) = wanted.write(&answer).map_err(Refusal::Unwritable)?;
    Ok(([(CONTENT_TYPE, media_type)], request.replace(text)).into_response())
}

async fn read(mut body: Body, budget: &Budget) -> Result<Charged, Refusal> {
    // A declared length is refused before any of the body is read.
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(Refusal::TooLarge);
    }
    let mut whole = Charged::default();
    while let Some(frame) = body.frame().await {
        let data = frame.map_err(|error| Refusal::Unreadable(error.into()))?.into_data().unwrap_or_default();
        if whole.as_ref().len() + data.len() > MAX_BODY {
            return Err(Refusal::TooLarge);
        }
        budget.append(&mut whole, &data).ok_or(Refusal::Busy)?;
    }
    Ok(whole)
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    Yaml,
}

impl Format {
    fn sent(headers: &HeaderMap) -> Result<Format, Refusal> {
        match media_types(headers, CONTENT_TYPE).next().as_deref() {
            Some(JSON) => Ok(Format::Json),
            Some(YAML) => Ok(Format::Yaml),
            _ => Err(Refusal::ContentType),
        }
    }

    /// The first format that the client lists and that we have.
    fn wanted(headers: &HeaderMap) -> Result<Format, Refusal> {
        let format = media_types(headers, ACCEPT).find_map(|media_type| match media_type.as_str() {
            JSON | "application/*" | "*/*" | "" => Some(Format::Json),
            YAML => Some(Format::Yaml),
            _ => None,
        });
        if headers.contains_key(ACCEPT) { format.ok_or(Refusal::Accept) } else { Ok(Format::Json) }
    }

    fn to_json(self, body: &[u8]) -> Result<Cow<'_, [u8]>, axum::BoxError> {
        Ok(match self {
            Format::Json => body.into(),
            Format::Yaml => serde_saphyr::from_slice::<Value>(body)?.to_string().into_bytes().into(),
        })
    }

    fn write(self, answer: &review::ResponseReview) -> Result<(&'static str, String), axum::BoxError> {
        let json = serde_json::to_string(answer)?;
        Ok(match self {
            Format::Json => (JSON, json),
            Format::Yaml => (YAML, serde_saphyr::to_string(&serde_json::from_str::<Value>(&json)?)?),
        })
    }
}

/// The media types in a header, in lower case and without their parameters.
fn media_types(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = String> {
    let lists = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).filter_map(|item| Some(item.split(';').next()?.trim().to_ascii_lowercase()))
}
