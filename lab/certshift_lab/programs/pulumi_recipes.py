"""Recipes that build on the packaged Pulumi CLI."""

import importlib.metadata
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from certshift_lab import processes
from certshift_lab.errors import LabError
from certshift_lab.programs.cache import folder_of, install_one
from certshift_lab.programs.recipes import GoBuild, conda

BUILD_PLUGIN_VARIABLE = "CERTSHIFT_BUILD_PLUGIN"
DOWNLOAD_SECONDS = 45
PACKAGED_PULUMI = conda("pulumi", "3.125.0", "pulumi-core", "pulumi-sdk-python")


def _packaged_pulumi() -> Path:
    install_one(PACKAGED_PULUMI)
    return folder_of(PACKAGED_PULUMI) / PACKAGED_PULUMI.file


def kubernetes_sdk_version() -> str:
    try:
        return importlib.metadata.version("pulumi-kubernetes")
    except importlib.metadata.PackageNotFoundError:
        raise LabError("the Kubernetes plugin is of use only with its SDK: pip install pulumi-kubernetes") from None


@dataclass(frozen=True)
class PulumiBuild(GoBuild):
    """A newer CLI. It finds the packaged CLI's Python host beside itself."""

    def make(self, folder: Path, target: Path) -> None:
        super().make(folder, target)
        for helper in _packaged_pulumi().parent.glob("pulumi-*"):
            (target.parent / helper.name).symlink_to(os.path.relpath(helper, target.parent))


@dataclass(frozen=True)
class KubernetesPlugin(GoBuild):
    """Pulumi's own release if one try can download it, else a build from source."""

    activity: ClassVar[str] = "downloading, or else compiling, which takes minutes but happens once"

    def make(self, folder: Path, target: Path) -> None:
        if os.environ.get(BUILD_PLUGIN_VARIABLE) or not self._download(folder, target):
            super().make(folder, target)

    def _download(self, folder: Path, target: Path) -> bool:
        command = [str(_packaged_pulumi()), "plugin", "install", "resource", "kubernetes", kubernetes_sdk_version()]
        with tempfile.TemporaryDirectory(dir=folder) as home:
            env = {**os.environ, "PULUMI_HOME": home, "PULUMI_SKIP_UPDATE_CHECK": "true"}
            try:
                processes.run(command, "download the Kubernetes plugin", DOWNLOAD_SECONDS, env=env, cwd=home)
            except LabError:
                return False
            for downloaded in Path(home).glob(f"plugins/*/{target.name}"):
                downloaded.rename(target)
        return target.exists()
