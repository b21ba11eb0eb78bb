"""Whether servers reload their certificates. Valkey 9.1 can, and an older one refuses to start if it is asked to."""

import re
from dataclasses import dataclass

from certshift.kube.objects import Obj, dig
from certshift.planning import Hold
from certshift.valkey.view import ValkeyView

RELOAD_KEY = "tls-auto-reload-interval"
_DEFAULT_IMAGE = "valkey/valkey:9.0.0"
_FIRST_VERSION = (9, 1)


@dataclass(frozen=True)
class Reloading:
    value: str | None
    """What the config key must be."""
    ours: bool
    why_not: str = ""

    @property
    def on(self) -> bool:
        return not self.why_not


def image_reloads(image: str) -> bool | None:
    """None if the tag does not tell, as with `latest`, a bare digest or the floating `9`."""
    tag = image.partition("@")[0].rpartition("/")[2].partition(":")[2]
    found = re.match(r"v?(\d{1,2})(?:\.(\d+))?(?![0-9a-z])", tag)
    if not found or (found[2] is None and int(found[1]) == _FIRST_VERSION[0]):
        return None
    return (int(found[1]), int(found[2] or 0)) >= _FIRST_VERSION


def server_image(spec: Obj) -> str:
    """Of a Valkey object's spec, or of a pod's."""
    override = next((each.get("image") for each in spec.get("containers") or [] if each.get("name") == "server"), None)
    return str(override or spec.get("image") or _DEFAULT_IMAGE)


def configured(spec: Obj | None) -> str | None:
    value: str | None = dig(spec, "config", RELOAD_KEY)
    return value


def reloads_now(seen: ValkeyView) -> bool:
    return seen.intent.is_cluster and _is_on(configured(dig(seen.live, "spec")))


def plan_reloading(seen: ValkeyView, *, restarting: bool) -> Reloading | Hold:
    """Setting the key restarts the pods. `restarting` says that they are about to restart anyway."""
    asked, image = seen.intent.spec.reload, server_image(seen.spec)
    present, able = configured(seen.spec), image_reloads(image)
    ours = bool(seen.record and seen.record.owns_reload) and configured(seen.intent.spec.spec) is None
    if not seen.intent.is_cluster:
        return Reloading(present, False, "the operator does not pass a standalone node's config to its server")
    if able is False and (asked or (present is not None and not ours)):
        return Hold(
            "ReloadUnsupported",
            f"{seen} runs {image}, and a server older than 9.1 does not start with {RELOAD_KEY}",
            f"use Valkey 9.1 or later, or remove {'`reload: true`' if asked else f'spec.config.{RELOAD_KEY}'}",
        )
    if present is not None and not ours:
        return Reloading(present, False, "" if _is_on(present) else f"spec.config sets {RELOAD_KEY} to {present}")
    if why_not := _why_not(seen, image, turning_on=present is None, restarting=restarting):
        return Reloading(None, False, why_not)
    return Reloading(str(int(seen.intent.spec.reload_interval.total_seconds())), True)


def _why_not(seen: ValkeyView, image: str, *, turning_on: bool, restarting: bool) -> str:
    asked, able = seen.intent.spec.reload, image_reloads(image)
    if asked is False:
        return "reload is false"
    if able is False:
        return f"{image} is older than 9.1"
    if not turning_on:
        return ""
    if able is None and not asked:
        return f"the tag of {image} gives no version; set `reload: true` if it is 9.1 or later"
    # All nodes share one configuration file, so an old pod that restarted would read the key too.
    if any(image_reloads(server_image(pod["spec"])) is False for pod in seen.pods):
        return "some pods are still older than 9.1"
    if not (restarting or asked or seen.survives_restart):
        return "turning it on restarts the pods, which have no replica and no persistence"
    if not (restarting or asked):
        return "reloading is turned on at that restart, or now by `reload: true`"
    if not restarting and seen.unsettled:
        return "the rollout is not over"
    return ""


def _is_on(value: str | None) -> bool:
    return value is not None and value.strip().isdecimal() and int(value) > 0
