"""A whole run in this process, without Pulumi: the same checks, planners and loop, in a fraction of the time."""

from contextlib import contextmanager
from pathlib import Path

from certshift.engine.live import Live
from certshift.engine.progress import Progress
from certshift.engine.run import Run
from certshift.engine.subjects import decode, encode
from certshift.kube.cache import Cache
from certshift.kube.client import Client
from certshift.kube.config import Target, open_http
from certshift.stack.load import resolve_stack
from certshift_lab import namespace
from tests.support.rbac import least_kubeconfig, sections_in


class Killed(BaseException):
    """The run died just after a write landed."""


class CountingClient(Client):
    def __init__(self, kubeconfig, die_after=None):
        super().__init__(Target(str(kubeconfig)))
        self.writes = []
        self.die_after = die_after
        self._admin = Path(kubeconfig) if namespace.is_inside() and Path(kubeconfig).name == "kubeconfig" else None

    def limit_to(self, sections):
        """In the lab, a run that was given the administrator's kubeconfig has only the roles of its sections."""
        if self._admin and sections:
            self._target = Target(str(least_kubeconfig(self._admin, sections)))
            self.http = open_http(self._target)

    def write(self, write):
        if self.die_after is not None and len(self.writes) >= self.die_after:
            raise Killed
        stored = super().write(write)
        self.writes.append(write)
        if self.die_after is not None and len(self.writes) >= self.die_after:
            raise Killed
        return stored


@contextmanager
def _run(client, config, previous, stack, reports=None):
    resolved = resolve_stack({"timeout": "3m"} | config, Path.cwd())
    entries = encode(resolved.intents)
    before = encode(resolve_stack(previous or {}, Path.cwd()).intents)
    dropped = {identity: text for identity, text in before.items() if identity not in entries}
    client.limit_to(sections_in(config, previous))
    cache = Cache(client)
    try:
        run = Run(Live(cache), stack, resolved.model.settings(), decode(entries), decode(dropped), reports)
        run.check(client)
        yield run
    finally:
        cache.close()


def up(kubeconfig, config, *, previous=None, stack="test", client=None, say=print, reports=None):
    """Returns the reports. `config` has the `certshift:` keys without their prefix; `previous` is the last one."""
    with _run(client or CountingClient(kubeconfig), config, previous, stack, reports) as run:
        return run.execute(Progress(say))


def preview(kubeconfig, config, *, previous=None, stack="test"):
    with _run(CountingClient(kubeconfig), config, previous, stack) as run:
        return run.preview()


def destroy(kubeconfig, config, **options):
    kept = {key: config[key] for key in ("allowDelete", "timeout") if key in config}
    up(kubeconfig, kept, previous=config, **options)
