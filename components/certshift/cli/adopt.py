"""`certshift adopt`: print the stack file for a live Gateway."""

import sys
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from certshift.adopt.draft import Draft, draft_stack
from certshift.adopt.folder import from_project, write_includes
from certshift.adopt.render import include_files, stack_file
from certshift.cli.output import print_utf8
from certshift.engine.live import Live
from certshift.engine.run import Run
from certshift.errors import InputError
from certshift.gateway.observe.topology import Parent
from certshift.kube.cache import Cache
from certshift.kube.client import Client
from certshift.kube.config import Target, is_inline
from certshift.planning import Settings, World
from certshift.planning.records import stack_label
from certshift.stack.file import find_project, project_of


def adopt(
    *,
    gateway: str,
    ingress_class: str | None = None,
    ingress_address: str | None = None,
    out: Path | None = None,
    stack: str | None = None,
    address: str | None = None,
    ca_file: Path | None = None,
    status_only: bool = False,
    kubeconfig: str | None = None,
    context: str | None = None,
    project: Path | None = None,
) -> None:
    """Print the stack file that moves a live Gateway's apps to ListenerSets. Nothing on the cluster is changed.

    A comment marks each entry that will be held. For example:

        certshift adopt --gateway envoy-gateway-system/shared > stacks/Pulumi.prod.yaml
        certshift adopt --gateway envoy-gateway-system/shared --out stacks/apps/prod > stacks/Pulumi.prod.yaml
        certshift adopt --gateway envoy-gateway-system/shared --ingress-class nginx > stacks/Pulumi.prod.yaml

    Parameters
    ----------
    gateway
        The Gateway, as NAMESPACE/NAME.
    ingress_class
        Print the hosts of this class of ingress-nginx, to move them to the Gateway.
    ingress_address
        HOST:PORT of ingress-nginx, if the address in its Ingresses' status cannot be reached from here.
    out
        Write the apps to this folder, one include for each namespace. No file is overwritten.
    stack
        The stack that the file is for. It matters only where several stacks have moved apps of this Gateway.
    address
        HOST:PORT for probes, if the Gateway's published address cannot be reached from here.
    ca_file
        The roots that clients trust. By default the system's, or else those in the Gateway's own Secrets.
    status_only
        Send no request, now or in `pulumi up`.
    kubeconfig
        By default `KUBECONFIG`. If given, it is written into the file.
    context
        By default the kubeconfig's current one. If given, it is written into the file.
    project
        The folder that paths in the file are relative to. By default, that of the nearest Pulumi.yaml.
    """
    namespace, _, name = gateway.partition("/")
    if not namespace or not name or "/" in name:
        raise InputError(f"--gateway takes NAMESPACE/NAME, not {gateway!r}")
    found = project_of(project, project) if project else (out and find_project(out)) or find_project(Path.cwd())
    folder = found.folder if found else None
    # Only the last part of ORGANIZATION/PROJECT/STACK names the stack to its program.
    label = stack_label(found.name if found else "certshift", stack.rpartition("/")[2]) if stack else ""
    given = {"address": address, "caFile": ca_file and from_project(ca_file, folder), "statusOnly": status_only}
    given["ingressAddress"] = ingress_address
    probe = {key: value for key, value in given.items() if value}
    with closing(Client(Target(kubeconfig or "", context or ""))) as client, closing(Cache(client)) as cache:
        draft = draft_stack(
            Parent("Gateway", namespace, name),
            World(cache.view(), datetime.now(UTC), label),
            probe,
            folder or Path.cwd(),
            lambda label, intents: Run(Live(cache), label, Settings(), intents).preview().wanted,
            ingress_class,
        )
    # A kubeconfig given as text may hold a key.
    path = from_project(Path(kubeconfig), folder) if kubeconfig and not is_inline(kubeconfig) else None
    cluster = {f"kubernetes:{key}": value for key, value in (("kubeconfig", path), ("context", context)) if value}
    includes = write_includes(include_files(draft), out, folder) if out else None
    print_utf8(stack_file(draft, cluster, includes), end="")
    print(_summary(draft) + (f" Wrote their includes in {out}." if includes else ""), file=sys.stderr)


def _summary(draft: Draft) -> str:
    apps = len(draft.sections["apps"])
    reasons = Counter(reason for entry, reason in draft.held.items() if entry.section == "apps")
    held = ", ".join(f"{number} {reason}" for reason, number in reasons.most_common())
    return f"Found {apps} app{'s' * (apps != 1)}" + (f"; {reasons.total()} will be held ({held})." if held else ".")
