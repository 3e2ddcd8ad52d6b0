//! Chooses the proxy for the API server, by the rules of Go's client.

use std::net::IpAddr;

use anyhow::bail;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use kube::Config;

/// The kubeconfig's proxy, or else the environment's, which does not apply to loopback.
pub fn choose(config: &Config, environment: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Intercept>> {
    let variable = |name: &str| {
        [name, &name.to_lowercase()].into_iter().filter_map(&environment).find(|v| !v.is_empty()).unwrap_or_default()
    };
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let matcher = match &config.proxy_url {
        Some(proxy) => Matcher::builder().all(proxy.to_string()),
        None if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) => return Ok(None),
        None => Matcher::builder().https(variable("HTTPS_PROXY")).http(variable("HTTP_PROXY")).no(variable("NO_PROXY")),
    };
    let proxy = matcher.build().intercept(&config.cluster_url);
    match proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str()) {
        None | Some("http" | "https") => Ok(proxy),
        Some(scheme) => bail!("the proxy for the API server speaks {scheme}; only http and https are supported"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, own: Option<&str>) -> Option<String> {
        let mut config = Config::new(server.parse().unwrap());
        config.proxy_url = own.map(|url| url.parse().unwrap());
        let environment = |name: &str| match name {
            "https_proxy" => Some("http://user:pw@proxy.example:3128".into()),
            "NO_PROXY" => Some(".svc, 10.96.0.0/12".into()),
            _ => None,
        };
        choose(&config, environment).unwrap().map(|proxy| proxy.uri().to_string())
    }

    #[test]
    fn the_environments_proxy_has_its_exemptions_and_the_kubeconfigs_has_none() {
        assert_eq!(chosen("https://api.example:6443", None).unwrap(), "http://proxy.example:3128/");
        for server in ["https://10.96.0.1", "https://kubernetes.default.svc", "https://127.0.0.1", "https://[::1]"] {
            assert_eq!(chosen(server, None), None, "{server}");
            assert_eq!(chosen(server, Some("http://own.example")).unwrap(), "http://own.example/");
        }
    }
}
