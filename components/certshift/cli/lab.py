"""`certshift lab`: a local cluster of real programs, kept for experiments."""

import shlex
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from certshift.errors import CertshiftError, InputError

if TYPE_CHECKING:
    from certshift_lab.kept import KeptLab

app = App(name="lab", help="Run a local cluster of real programs for experiments.")


def require_lab_extra() -> None:
    if sys.platform != "linux":
        raise CertshiftError("the lab needs Linux, for its network namespaces")
    missing = [name for name in ("h11", "httpx2", "pyroute2", "rattler") if find_spec(name) is None]
    if missing:
        raise CertshiftError(f"the lab needs {', '.join(missing)}. Install them: pip install 'certshift[lab]'")


def _kept_lab() -> "KeptLab":
    require_lab_extra()
    from certshift_lab.kept import KeptLab

    return KeptLab()


@app.command
def up(*, envoy_gateway: str = "1.9.1", kubernetes_plugin: bool = False, empty: bool = False) -> None:
    """Start the lab, with a shared Gateway and a few apps on it.

    Its files go under CERTSHIFT_LAB_DIR, if that is set.

    Parameters
    ----------
    envoy_gateway
        The version of Envoy Gateway: 1.9.1 or 1.8.3.
    kubernetes_plugin
        Also install Pulumi's Kubernetes plugin, for programs of your own that use it.
    empty
        Make no Gateway and no apps.
    """
    lab = _kept_lab()
    lab.up(envoy_gateway, kubernetes_plugin=kubernetes_plugin, seed=not empty)
    print(f"The lab is up. Its logs are in {lab.files / 'logs'}. Try:")
    print("  certshift lab run -- kubectl get gateways,listenersets,httproutes --all-namespaces")
    if not empty:
        print(f"  certshift lab run -- pulumi --cwd {shlex.quote(str(lab.project))} up")
    print("  certshift lab down")


@app.command
def run(*command: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    """Run a command inside the lab, with kubectl and pulumi set up for it.

    Parameters
    ----------
    command
        The command and its arguments, after `--`.
    """
    if not command:
        raise InputError("`certshift lab run` needs a command, as in: certshift lab run -- kubectl get gateways -A")
    sys.exit(_kept_lab().run(command))


@app.command
def down() -> None:
    """Stop the lab and delete its files. The installed programs stay."""
    lab = _kept_lab()
    print("The lab is down." if lab.down() else f"No lab was up in {lab.folder}.")
