"""Pulumi's resource options. Each is honoured, or refused in a sentence."""

import os
from dataclasses import dataclass

import pulumi

from certshift.hooks.inputs import RefusedError, output
from certshift.hooks.internals import is_secret_config, is_unknown

HONOURED = frozenset(
    {"parent", "depends_on", "provider", "providers", "protect", "retain_on_delete", "deleted_with", "aliases"}
    | {"transformations", "transforms", "hooks", "state_migrations"}
)
_NEVER_REPLACED = "an entry is changed in place, because a replacement would take it off the cluster"
_ADOPTED = "an entry finds its objects on the cluster by itself"
_WHY_NOT = {
    "ignore_changes": "the whole spec is compared with the cluster on every run",
    "custom_timeouts": "set certshift:timeout, or `timeout` in the rollout's Settings",
    "additional_secret_outputs": "give the spec's value as a secret, and its report becomes one",
    **dict.fromkeys(("import_", "id", "urn"), _ADOPTED),
    **dict.fromkeys(("delete_before_replace", "replace_on_changes", "replace_with"), _NEVER_REPLACED),
    "replacement_trigger": _NEVER_REPLACED,
}


def require_honoured(what: str, opts: pulumi.ResourceOptions | None, honoured: frozenset[str] = HONOURED) -> None:
    """An option that a later Pulumi adds is refused too."""
    given = (name for name, value in vars(opts or pulumi.ResourceOptions()).items() if _is_set(value))
    if refused := [name for name in given if name not in honoured and not name.startswith("_")]:
        why = (f"{name} cannot be used: {_WHY_NOT.get(name, 'it has no meaning here')}" for name in refused)
        raise RefusedError(*(f"{what}: the resource option {each}. Remove the option." for each in why))


def _is_set(value: object) -> bool:
    return isinstance(value, pulumi.Output) or bool(value)


def provider_of(resource: pulumi.Resource) -> pulumi.ProviderResource | None:
    """From `provider`, from `providers`, or from a parent."""
    return resource.get_provider("kubernetes:core/v1:Namespace")


@dataclass(frozen=True)
class Setting:
    value: str = ""
    secret: bool = False
    known: bool = True

    def as_input(self) -> pulumi.Output[str]:
        return output(self.value, secret=self.secret, known=self.known)


Way = dict[str, Setting]
"""The way to a cluster: `kubeconfig`, `context` and `cluster`."""


async def way_to_cluster(provider: pulumi.ProviderResource | None, **given: pulumi.Input[str] | None) -> Way:
    """As for any resource, a provider of your own takes nothing from the `kubernetes:` config keys."""
    if provider and given.get("kubeconfig") is None and not hasattr(provider, "kubeconfig"):
        raise RefusedError(
            "certshift cannot read the kubeconfig of a Kubernetes provider that was made in another program. Give the "
            "component a Rollout with `kubeconfig` and `context`."
        )
    if provider and (await _field(provider, "render_yaml_to_directory")).value:
        raise RefusedError(
            "certshift changes a live cluster, so it cannot use a Kubernetes provider with render_yaml_to_directory."
        )
    way = {}
    for key in ("kubeconfig", "context", "cluster"):
        if (argument := given.get(key)) is not None:
            found = pulumi.Output.from_input(argument)
            way[key] = Setting(await found.future() or "", await found.is_secret(), await found.is_known())
        elif provider:
            way[key] = await _field(provider, key)
        else:
            way[key] = Setting(pulumi.Config("kubernetes").get(key) or "", is_secret_config(f"kubernetes:{key}"))
    return way


async def _field(provider: pulumi.ProviderResource, name: str) -> Setting:
    found: pulumi.Output[str] | None = getattr(provider, name, None)
    if found is None:
        return Setting()
    # A preview also calls an unset field unknown, but only one that is still to come has Pulumi's marker.
    plain = await found.future(with_unknowns=True)
    return Setting(known=False) if is_unknown(plain) else Setting(plain or "", await found.is_secret())


def differ(one: Way, other: Way) -> bool:
    """A provider with no kubeconfig copies `KUBECONFIG` into its own."""

    def plain(way: Way) -> list[str]:
        kubeconfig = way["kubeconfig"].value or os.environ.get("KUBECONFIG", "")
        return [kubeconfig, way["context"].value, way["cluster"].value]

    return all(each.known for each in (*one.values(), *other.values())) and plain(one) != plain(other)
