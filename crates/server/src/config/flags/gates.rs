//! `--feature-gates`.

use std::collections::BTreeMap;

use crate::exit::Exit;

const GROUPS: &str = "CSIVolumeGroupSnapshot";
const RELEASE_LEASE: &str = "ReleaseLeaderElectionOnExit";
const ALL_ALPHA: &str = "AllAlpha";
const ALL_BETA: &str = "AllBeta";

/// Alpha gates of external-snapshotter after v8.6, for features that we lack.
const UNSUPPORTED: [&str; 1] = ["VolumeSnapshotTopology"];

/// Gates of the Kubernetes libraries. Go programs accept them whether or not they use them, so manifests may set them.
const IDLE: &str = "
    APIResponseCompression APIServerIdentity APIServerTracing APIServerWebhookAuthenticationToken
    APIServingWithRoutine AggregatedDiscoveryRemoveBetaType AllowParsingUserUIDFromCertAuth
    AllowUnsafeMalformedObjectDeletion AnonymousAuthConfigurableEndpoints AuthorizeWithSelectors BtreeWatchCache
    CBORServingAndStorage ComponentFlagz ComponentStatusz ConcurrentWatchObjectDecode ConsistentListFromCache
    ConsistentListFromCacheSkipTimeoutFallback ConstrainedImpersonation ContextualLogging CoordinatedLeaderElection
    DeclarativeValidation DeclarativeValidationBeta DeclarativeValidationTakeover DetectCacheInconsistency
    EtcdRangeStream ExcludeAdmissionWebhookVirtualResources KMSv1 ListFromCacheSnapshot LoggingAlphaOptions
    LoggingBetaOptions ManifestBasedAdmissionControlConfig MutatingAdmissionPolicy NativeHistograms OpenAPIEnums
    RemoteRequestHeaderUID ResilientWatchCacheInitialization RetryGenerateName SeparateCacheWatchRPC
    ShardedListAndWatch SizeBasedListCostEstimate StorageVersionAPI StorageVersionHash
    StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf StrictCostEnforcementForVAP
    StrictCostEnforcementForWebhooks StructuredAuthenticationConfiguration
    StructuredAuthenticationConfigurationEgressSelector StructuredAuthenticationConfigurationJWKSMetrics
    StructuredAuthorizationConfiguration TokenRequestServiceAccountUIDValidation UnauthenticatedHTTP2DOSMitigation
    UnknownVersionInteroperabilityProxy WatchCacheInitializationPostStartHook WatchFromStorageWithoutResourceVersion
    WatchList WatchListCompression WebhookRoundTripLoadBalancing";

pub struct Gates {
    pub groups: bool,
    pub release_lease: bool,
    /// The gates that are on, and whose features we lack.
    pub unsupported: Vec<&'static str>,
}

impl Gates {
    pub fn new(settings: impl IntoIterator<Item = (String, bool)>) -> Result<Gates, Exit> {
        let settings: BTreeMap<_, _> = settings.into_iter().collect();
        let known = || {
            [GROUPS, RELEASE_LEASE, ALL_ALPHA, ALL_BETA].into_iter().chain(UNSUPPORTED).chain(IDLE.split_whitespace())
        };
        if let Some(name) = settings.keys().find(|name| known().all(|known| known != *name)) {
            return Err(Exit::setup(format!(
                "--feature-gates: there is no gate {name:?}; ours are {GROUPS} and {RELEASE_LEASE}"
            )));
        }
        let setting = |gate, stage| settings.get(gate).or(settings.get(stage)).copied();
        Ok(Gates {
            groups: setting(GROUPS, ALL_BETA).unwrap_or(true),
            release_lease: setting(RELEASE_LEASE, ALL_ALPHA).unwrap_or(false),
            unsupported: UNSUPPORTED.into_iter().filter(|gate| setting(*gate, ALL_ALPHA) == Some(true)).collect(),
        })
    }
}
