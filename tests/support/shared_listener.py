"""A lab site's listener that serves several apps."""

from dataclasses import replace

from certshift_lab import manifests


def share_listener(site, hostname, *names):
    """Apps whose routes are all on one listener with a wildcard certificate."""
    site.add_certificate("wildcard", "wildcard-tls", "*.shared.lab.test")
    site.add_listener(manifests.https_listener("https", hostname, "wildcard-tls"))
    apps = [replace(site.name_app(name), hostname=f"{name}.shared.lab.test") for name in names]
    for app in apps:
        site.add_backend(app.namespace, app.service)
        site.kube.apply(
            manifests.http_route(app.namespace, app.route, app.hostname, app.service, site.parent_ref("https"))
        )
    site.wait_until_served(*apps)
    return apps


def keep_http2(site):
    target = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": site.name}
    spec = {"targetRefs": [target], "tls": {"alpnProtocols": ["h2", "http/1.1"]}}
    site.kube.apply(
        manifests.manifest("gateway.envoyproxy.io/v1alpha1", "ClientTrafficPolicy", site.namespace, "alpn", spec=spec)
    )
