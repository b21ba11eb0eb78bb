"""The CRDs and permissions that moving an app takes."""

from collections.abc import Iterator

from certshift.gateway.intents import AppIntent
from certshift.planning import Need, World


def app_needs(app: AppIntent, world: World) -> Iterator[Need]:
    yield from ()
