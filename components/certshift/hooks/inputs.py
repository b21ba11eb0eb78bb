"""Waiting for the Outputs in an argument, and noting which were secret and where they came from."""

import inspect
from asyncio import Future
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from operator import call, itemgetter
from typing import Any, TypeVar

import pulumi
from pydantic import BaseModel, ValidationError

from certshift.errors import InputError
from certshift.files.explain import explain
from certshift.files.mistakes import dotted
from certshift.planning import Intent
from certshift.planning.secrets import leaves, redact
from certshift.values import Deferred

T = TypeVar("T")


class RefusedError(InputError, pulumi.RunError):
    """Pulumi prints a RunError without a traceback."""


@dataclass
class Inputs:
    """What the Outputs that were resolved through it have in common."""

    known: bool = True
    secrets: set[str] = field(default_factory=set)
    resources: set[pulumi.Resource] = field(default_factory=set)

    async def resolve(self, value: Any) -> Any:
        """Plain values, with a mapping in place of each spec that had an Output. Of no use unless `known`."""
        if isinstance(value, pulumi.Output):
            self.resources |= await value.resources()
            if not await value.is_known():
                self.known = False
                return None
            plain = await self.resolve(await value.future())
            if await value.is_secret():
                self.secrets.update(leaves(plain))
            return plain
        if isinstance(value, Deferred):
            return await self.resolve(value.fields)
        if isinstance(value, dict):
            return {await self.resolve(key): await self.resolve(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [await self.resolve(item) for item in value]
        return await self.resolve(await value) if inspect.isawaitable(value) else value

    def refusal(self, what: object, error: ValueError, model: type[BaseModel]) -> RefusedError:
        """The error's own text may quote a secret."""
        found = explain(error, model) if isinstance(error, ValidationError) else [((), str(error))]
        lines = (": ".join(filter(None, (str(what), dotted(path), message))) for path, message in found)
        return RefusedError(*(redact(line, self.secrets) for line in lines))


def marked(intent: Intent, own: set[str], others: set[str]) -> Intent:
    """With its own secrets, and those of other entries that a reference has brought into it."""
    text = intent.model_dump_json() if others else ""
    secrets = own | {secret for secret in others if redact(text, [secret]) != text}
    return intent.model_copy(update={"hidden": tuple(sorted(secrets))}) if secrets else intent


def output(value: Any, *, secret: bool = False, known: bool = True) -> pulumi.Output[Any]:
    """One that depends on no resource."""

    async def given(result: Any) -> Any:
        return result

    return pulumi.Output(set(), given(value if known else None), given(known), given(secret))


def later(work: Awaitable[T], read: Callable[[T], Any]) -> pulumi.Output[Any]:
    """What `read` makes of a result, which Pulumi does not search for Outputs first."""

    async def boxed() -> Callable[[], Any]:
        return partial(read, await work)

    box: pulumi.Output[Any] = pulumi.Output.from_input(boxed())
    return box.apply(call)


def pick(props: Future[dict[str, Any]], *keys: str) -> dict[str, Any]:
    return {key: later(props, itemgetter(key)) for key in keys}
