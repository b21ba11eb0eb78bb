"""A stack whose Gateway and routes are in a lab repository, driven by the real `certshift patch`."""

import json

from certshift_lab import manifests
from tests.support.scene import Scene, all_in

_MOST_MERGES = 5


class Fleet:
    def __init__(self, repository, apps):
        self.repository, self.scene = repository, Scene(repository.site, apps, stack="certshift.lab")

    def stack_file(self):
        folder = self.repository.folder.parent
        (folder / "Pulumi.yaml").write_text("name: certshift\nruntime: python\n")
        config = {f"certshift:{key}": value for key, value in self.scene.config.items()}
        (folder / "Pulumi.lab.yaml").write_text(json.dumps({"config": config}))
        return folder / "Pulumi.lab.yaml"

    def converge(self, tool, state):
        """`up`, `patch`, merge and sync, until no entry awaits a commit. Returns the number of merges."""
        for merges in range(_MOST_MERGES):
            reports = self.scene.up()
            if not any(each["state"] == "awaitingCommit" for each in reports.values()):
                all_in(reports, state)
                return merges
            print(said := self.repository.certshift("patch", self.stack_file(), "--repo", self.repository.folder))
            assert self.repository.commit(said), said
            tool.sync()
        raise AssertionError(reports)


def shared_app(site):
    """An app on a wildcard listener."""
    app = site.name_app("shared")
    app = type(app)(**vars(app) | {"hostname": "app.shared.lab.test", "listener": "wildcard"})
    site.add_certificate("wildcard", "wildcard-tls", "*.shared.lab.test")
    site.add_listener(manifests.https_listener("wildcard", "*.shared.lab.test", "wildcard-tls"))
    target = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": site.name}
    spec = {"targetRefs": [target], "tls": {"alpnProtocols": ["h2", "http/1.1"]}}
    site.kube.apply(
        manifests.manifest(manifests.SECURITY_POLICY[0], "ClientTrafficPolicy", site.namespace, "h2", spec=spec)
    )
    site.add_backend(app.namespace, app.service)
    site.kube.apply(
        manifests.http_route(app.namespace, app.route, app.hostname, app.service, site.parent_ref("wildcard"))
    )
    site.wait_until_served(app)
    return app
