//! Whether the conversion webhook that a CRD names can be reached. While it cannot, the API server fails every request
//! that needs a conversion, so no controller can read the group kinds.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, ServiceReference};
use snapwarden_model::Kind;

use super::{Command, Finding, Severity};

pub fn is_named_by(crd: &CustomResourceDefinition) -> bool {
    crd.spec.conversion.as_ref().is_some_and(|conversion| conversion.strategy == "Webhook")
}

/// The Service of the webhook that converts the objects of `crd`, unless there is no webhook or it has a URL.
pub fn service_of(crd: &CustomResourceDefinition) -> Option<&ServiceReference> {
    let conversion = crd.spec.conversion.as_ref().filter(|_| is_named_by(crd))?;
    conversion.webhook.as_ref()?.client_config.as_ref()?.service.as_ref()
}

/// The finding for a list that the API server could not answer. One that times out does not name the webhook, so that
/// is blamed whenever the CRD is seen to have one.
pub fn check_list_error(kind: Kind, version: &str, error: &str, has_webhook: bool) -> Option<Finding> {
    let problem = format!("a list in {version} fails: {error}");
    (has_webhook || error.contains("conversion webhook")).then(|| down(kind, &problem))
}

/// The API server calls the webhook only once there is an object to convert. This check needs none.
pub fn check_service(
    kind: Kind,
    reference: &ServiceReference,
    service: Option<&Service>,
    slices: &[EndpointSlice],
) -> Option<Finding> {
    let mut endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
    // Kubernetes takes an endpoint without the condition to be ready.
    let is_served = endpoints.any(|it| it.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false));
    let is_external = |service: &Service| service.spec.as_ref().is_some_and(|spec| spec.external_name.is_some());
    let problem = match service {
        None => "does not exist",
        Some(service) if is_served || is_external(service) => return None,
        Some(_) => "has no ready pod",
    };
    Some(down(kind, &format!("its Service {}/{} {problem}", reference.namespace, reference.name)))
}

fn down(kind: Kind, problem: &str) -> Finding {
    let message = format!("the conversion webhook of {} does not answer: {problem}", kind.plural());
    let advice = "Start the webhook, or correct its Service and CA bundle in the CRD.";
    let describe = Command::of(["describe", &format!("crd/{}.{}", kind.plural(), kind.api_group())]);
    Finding::new(Severity::Error, "ConversionWebhookDown", message, advice, [describe])
}
