//! `--feature-gates`.

use std::collections::BTreeMap;

use crate::process::exit::Exit;

const GROUPS: &str = "CSIVolumeGroupSnapshot";
const RELEASE_LEASE: &str = "ReleaseLeaderElectionOnExit";
const ALL_ALPHA: &str = "AllAlpha";
const ALL_BETA: &str = "AllBeta";

/// Gates of the Kubernetes libraries. Go programs accept them whether or not they use them, so manifests may set them.
const IDLE: &str = "
    APIResponseCompression APIServerIdentity APIServerTracing APIServingWithRoutine
    AggregatedDiscoveryRemoveBetaType AllowParsingUserUIDFromCertAuth AllowUnsafeMalformedObjectDeletion
    AnonymousAuthConfigurableEndpoints AuthorizeWithSelectors BtreeWatchCache CBORServingAndStorage ComponentFlagz
    ComponentStatusz ConcurrentWatchObjectDecode ConsistentListFromCache ConstrainedImpersonation ContextualLogging
    CoordinatedLeaderElection DeclarativeValidation DeclarativeValidationBeta DeclarativeValidationTakeover
    DetectCacheInconsistency KMSv1 ListFromCacheSnapshot LoggingAlphaOptions LoggingBetaOptions
    ManifestBasedAdmissionControlConfig MutatingAdmissionPolicy NativeHistograms OpenAPIEnums RemoteRequestHeaderUID
    ResilientWatchCacheInitialization RetryGenerateName SeparateCacheWatchRPC ShardedListAndWatch
    SizeBasedListCostEstimate StorageVersionAPI StorageVersionHash StreamingCollectionEncodingToJSON
    StreamingCollectionEncodingToProtobuf StrictCostEnforcementForVAP StrictCostEnforcementForWebhooks
    StructuredAuthenticationConfiguration StructuredAuthenticationConfigurationEgressSelector
    StructuredAuthenticationConfigurationJWKSMetrics StructuredAuthorizationConfiguration
    TokenRequestServiceAccountUIDValidation UnauthenticatedHTTP2DOSMitigation UnknownVersionInteroperabilityProxy
    WatchCacheInitializationPostStartHook WatchFromStorageWithoutResourceVersion WatchList";

pub struct Gates {
    pub groups: bool,
    pub release_lease: bool,
}

impl Gates {
    pub fn new(settings: impl IntoIterator<Item = (String, bool)>) -> Result<Gates, Exit> {
        let settings: BTreeMap<_, _> = settings.into_iter().collect();
        let known = || [GROUPS, RELEASE_LEASE, ALL_ALPHA, ALL_BETA].into_iter().chain(IDLE.split_whitespace());
        if let Some(name) = settings.keys().find(|name| known().all(|known| known != *name)) {
            return Err(Exit::setup(format!(
                "--feature-gates: there is no gate {name:?}; ours are {GROUPS} and {RELEASE_LEASE}"
            )));
        }
        let setting = |gate, stage| settings.get(gate).or(settings.get(stage)).copied();
        Ok(Gates {
            groups: setting(GROUPS, ALL_BETA).unwrap_or(true),
            release_lease: setting(RELEASE_LEASE, ALL_ALPHA).unwrap_or(false),
        })
    }
}
