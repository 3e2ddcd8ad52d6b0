//! Which cluster, as whom and in which namespace: kubectl's own flags and its rules for kubeconfig files.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use snapwarden_model::names;

use crate::args::flags;
use crate::cluster::api::Api;
use crate::output::terminal;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_parser = flags::namespace, overrides_with = "namespace")]
    pub namespace: Option<String>,
    /// The kubeconfig file [default: the files in KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE", overrides_with = "kubeconfig")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, overrides_with = "context")]
    context: Option<String>,
    /// The kubeconfig cluster [default: the context's]
    #[arg(long, global = true, overrides_with = "cluster")]
    cluster: Option<String>,
    /// The kubeconfig user [default: the context's]
    #[arg(long, global = true, overrides_with = "user")]
    user: Option<String>,
    /// Act as this user
    #[arg(long = "as", global = true, value_name = "USER", overrides_with = "as_user")]
    as_user: Option<String>,
    /// Act as a member of this group; may be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
    /// How long one request may take; 0 for no limit
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = flags::limit)]
    #[arg(overrides_with = "request_timeout")]
    request_timeout: Duration,
}

impl Connection {
    pub async fn open(&self) -> Result<Api> {
        let mut config = self.config().await?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // The client would repeat a POST, and keep a user waiting for minutes on a server that is down.
        config.default_retry = false;
        let agent = concat!("kubectl-volumesnapshot/", env!("CARGO_PKG_VERSION"));
        config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(agent)));
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        let named = [self.namespace.as_deref(), Some(config.default_namespace.trim())];
        let namespace = named.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or("default").to_owned();
        ensure!(names::is_label(&namespace), "the context's namespace {namespace:?} is not a valid name");
        let server = config.cluster_url.authority().map(|it| it.as_str().rsplit('@').take(1).collect());
        let client = Client::try_from(config).map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))?;
        Ok(Api::new(client, server.unwrap_or_default(), namespace.into(), self.request_timeout))
    }

    /// The flags that a suggested command needs, so that it reaches the same cluster.
    pub fn flags(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let given = [("--kubeconfig", &kubeconfig), ("--context", &self.context), ("--cluster", &self.cluster)];
        let given = given.into_iter().chain([("--user", &self.user)]);
        given.filter_map(|(flag, value)| Some([flag.into(), value.clone()?])).flatten().collect()
    }

    /// A kubectl command for a shell, which reaches `namespace` through this connection.
    pub fn command(&self, words: &[&str], namespace: &str) -> String {
        let words =
            ["kubectl"].iter().chain(words).chain(&["-n", namespace]).map(|word| word.to_string()).collect::<Vec<_>>();
        terminal::quote(words.into_iter().chain(self.flags()))
    }

    async fn config(&self) -> Result<Config> {
        let files = self.files();
        if files.is_empty() {
            let in_pod = Config::incluster().ok().filter(|_| self.context.is_none());
            return in_pod.context("no kubeconfig was found: give --kubeconfig, or set KUBECONFIG");
        }
        let mut merged = Kubeconfig::default();
        for path in files {
            // A parser's error quotes the lines around it, which may hold a token.
            let file = Kubeconfig::read_from(&path).map_err(|error| {
                let error = error.to_string();
                anyhow!("cannot use {}: {}", path.display(), error.lines().next().unwrap_or_default())
            })?;
            // kubectl writes an empty string for no context, and then takes the next file's.
            let current_context = file.current_context.clone().filter(|name| !name.is_empty());
            merged = merged.merge(Kubeconfig { current_context, ..file })?;
        }
        let given = |value: &Option<String>| value.clone().filter(|value| !value.is_empty());
        let options =
            KubeConfigOptions { context: given(&self.context), cluster: given(&self.cluster), user: given(&self.user) };
        if let Some(name) = &options.context {
            ensure!(merged.contexts.iter().any(|it| it.name == *name), "context {name:?} does not exist");
        }
        // The client would go on as nobody.
        if let Some(name) = &options.user {
            ensure!(merged.auth_infos.iter().any(|it| it.name == *name), "user {name:?} does not exist");
        }
        let config = Config::from_custom_kubeconfig(merged, &options).await;
        config.map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))
    }

    /// A file that the flag names must exist. One that the variable names need not.
    fn files(&self) -> Vec<PathBuf> {
        if let Some(path) = &self.kubeconfig {
            return vec![path.clone()];
        }
        let listed: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|value| !value.is_empty()) {
            Some(value) => env::split_paths(&value).collect(),
            None => env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
        };
        listed.into_iter().filter(|path| path.exists()).collect()
    }
}
