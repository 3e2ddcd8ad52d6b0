use std::convert::Infallible;

use axum::body::Bytes;
use futures::stream;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tower::ServiceExt;

use super::*;

fn send(content_type: &str, accept: &str, body: impl Into<Body>) -> (u16, String) {
    let request = http::Request::post("/convert").header(CONTENT_TYPE, content_type).header(ACCEPT, accept);
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let response = router().oneshot(request.body(body.into()).unwrap()).await.unwrap();
        let code = response.status().as_u16();
        (code, String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap())
    })
}

fn content(version: &str) -> Value {
    json!({
        "apiVersion": format!("groupsnapshot.storage.k8s.io/{version}"),
        "kind": "VolumeGroupSnapshotContent",
        "status": {"volumeSnapshotInfoList": [{"snapshotHandle": "007", "creationTime": 1_767_225_600_123_456_789_i64}]},
    })
}

fn review(objects: &[Value]) -> Value {
    let request = json!({"uid": "42", "desiredAPIVersion": "groupsnapshot.storage.k8s.io/v1", "objects": objects});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request})
}

fn response(review: &Value) -> Value {
    let (code, text) = send(JSON, "application/json, */*", review.to_string());
    assert_eq!(code, 200, "{text}");
    serde_json::from_str::<Value>(&text).unwrap()["response"].take()
}

#[test]
fn a_review_is_answered_under_its_uid() {
    let expected = json!({"uid": "42", "result": {"status": "Success"}, "convertedObjects": [content("v1")]});
    assert_eq!(response(&review(&[content("v1beta2")])), expected);
}

#[test]
fn yaml_gives_the_same_answer_however_it_was_saved() {
    let review = review(&[content("v1beta2")]);
    let yaml = serde_saphyr::to_string(&review).unwrap();
    for body in [format!("\u{feff}{}", yaml.replace('\n', "\r\n")), yaml] {
        let (_, text) = send("Application/YAML; charset=utf-8", "text/html, application/yaml;q=0.9", body);
        assert!(text.starts_with("apiVersion:"), "{text}");
        assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap()["response"], response(&review));
    }
}

#[test]
fn one_object_that_does_not_convert_fails_the_batch() {
    let response = response(&review(&[content("v1beta2"), json!({"kind": "Pod"})]));
    let message = "object 1: cannot convert the kind \"Pod\", only VolumeGroupSnapshotContent";
    assert_eq!(response["result"], json!({"status": "Failure", "message": message}));
    assert_eq!(response["convertedObjects"], json!([]));
}

#[test]
fn a_bad_request_is_told_what_is_wrong() {
    let good = review(&[]).to_string();
    for (content_type, accept, body, complaint) in [
        ("text/plain", JSON, good.clone(), "Content-Type must be"),
        (JSON, "text/html", good.clone(), "Accept must allow"),
        (JSON, JSON, String::new(), "not a ConversionReview"),
        (JSON, JSON, good.replace("request", "response"), "missing field `request`"),
        (JSON, JSON, good.replace("apiextensions.k8s.io/v1", "v1"), "of apiextensions.k8s.io/v1"),
        (YAML, JSON, "[".repeat(100_000), "cannot read the body"),
    ] {
        let (code, text) = send(content_type, accept, body);
        assert!(code == 400 && text.contains(complaint), "{complaint}: {code} {text}");
    }
}

#[test]
fn an_object_nested_too_deeply_is_a_failure() {
    let deep = format!("{{\"spec\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    let (code, text) = send(JSON, JSON, review(&[json!("deep")]).to_string().replace("\"deep\"", &deep));
    assert!(code == 200 && text.contains("recursion limit exceeded"), "{code} {text}");
}

#[test]
fn a_body_past_the_limit_is_refused_whether_or_not_its_length_is_declared() {
    let refusal = (413, "the body is larger than 64 MiB".to_owned());
    assert_eq!(send(JSON, JSON, vec![b' '; MAX_BODY + 1]), refusal);
    let endless = stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![b' '; 1 << 20])));
    assert_eq!(send(JSON, JSON, Body::from_stream(endless)), refusal);
}

#[tokio::test]
async fn requests_share_one_budget_until_their_answers_have_been_read() {
    let body = review(&[]).to_string();
    let budget = Budget::new(body.len() * 2);
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON.parse().unwrap())]);
    let ask = async || convert(State(budget.clone()), headers.clone(), body.clone().into()).await.into_response();
    let unread = [ask().await, ask().await, ask().await];
    assert_eq!(unread.each_ref().map(|response| response.status().as_u16()), [200, 200, 503]);
    drop(unread);
    assert_eq!(ask().await.status(), 200);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_bytes_are_answered_or_refused(noise: Vec<u8>, edits in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let mut damaged = review(&[content("v1beta1")]).to_string().into_bytes();
        for (place, byte) in edits {
            *place.get_mut(&mut damaged) = byte;
        }
        for format in [JSON, YAML] {
            prop_assert_eq!(send(format, format, noise.clone()).0, 400);
            prop_assert!(matches!(send(format, format, damaged.clone()).0, 200 | 400));
        }
    }
}
