"""Runs a program under Pulumi's mocks."""

import asyncio
import json

import pulumi

from certshift.engine.subjects import decode

LEDGER, SHIFT = "pulumi-python:dynamic/certshift:Ledger", "pulumi-python:dynamic/certshift:Shift"
ENTRY = "pulumi-python:dynamic/certshift:Entry"


def is_secret(value):
    return pulumi.runtime.rpc.is_rpc_secret(value)


def revealed(value):
    return pulumi.runtime.rpc.unwrap_rpc_secret(value)


class Engine(pulumi.runtime.Mocks):
    def __init__(self):
        self.inputs, self.made = {}, []

    def new_resource(self, args):
        self.inputs[args.typ] = args.inputs
        self.made.append(args)
        outputs = args.inputs | ({"cluster": "uid", "dropped": {}} if args.typ == LEDGER else {})
        if args.typ == SHIFT:
            reports = {}
            for intent in decode(revealed(args.inputs["entries"])):
                report = {"state": "ready", "reason": "Mocked", "message": str(intent.entry), "probed": False}
                reports.setdefault(intent.section, {})[intent.key] = report
            outputs["reports"] = json.dumps(reports)
        return args.name, outputs

    def call(self, args):
        return {}


def deploy(program, config=None, engine=None, stack="prod", secret=(), preview=False):
    engine, result = engine or Engine(), []
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        pulumi.runtime.settings.set_root_resource(None)
        pulumi.runtime.set_mocks(engine, project="certshift", stack=stack, preview=preview)
        pulumi.runtime.set_all_config(config or {}, list(secret))
        pulumi.runtime.test(lambda: pulumi.Output.from_input(program()).apply(result.append))()
    finally:
        pulumi.runtime.set_all_config({}, [])
        loop.close()
    return engine, next(iter(result), None)
