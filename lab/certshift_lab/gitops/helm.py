"""Real Helm, with a chart whose templates are the repository's manifests."""

import shutil

from certshift_lab import processes, programs
from certshift_lab.gitops.repository import Repository


class Helm:
    def __init__(self, repository: Repository) -> None:
        self._repository, self._home = repository, repository.folder / ".git/helm"
        self.sync("--take-ownership")
        repository.disown("helm")

    def sync(self, *flags: str) -> None:
        """`helm upgrade`."""
        chart, site = self._home / "chart", self._repository.site
        shutil.rmtree(chart, ignore_errors=True)
        (chart / "templates").mkdir(parents=True)
        (chart / "Chart.yaml").write_text("apiVersion: v2\nname: fleet\nversion: 1.0.0\n")
        for file in self._repository.files():
            shutil.copy(file, chart / "templates")
        upgrade = ["upgrade", "--install", "fleet", str(chart), f"--namespace={site.namespace}", *flags]
        env = {"HOME": str(self._home), "KUBECONFIG": str(site.lab.kubeconfig)}
        processes.run([programs.path("helm"), *upgrade], "upgrade the Helm release", env=env)
