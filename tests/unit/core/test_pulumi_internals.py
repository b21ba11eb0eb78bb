"""Each thing that certshift takes from Pulumi beyond its public API, against the Pulumi that is installed."""

import asyncio
import contextvars
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pulumi
import pytest
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime import rpc

from certshift.hooks.internals import all_config, as_secret, is_unknown, program_is_idle, widen_host

# The provider host serves as soon as it is imported, so its last line is left out.
HOST = """
import importlib.util, pathlib
source = pathlib.Path(importlib.util.find_spec("pulumi.dynamic.__main__").origin).read_text()
exec(source.rstrip().removesuffix("main()"))
from certshift.hooks import internals
internals.listen_for_cancel()
empty_pb2.Empty()
print(internals.cancelled())
DynamicResourceProviderServicer().Cancel(None, None)
print(internals.cancelled())
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and Linux's poll")


def test_the_hosts_cancel_call_is_noticed_and_no_other_reply():
    said = subprocess.run([sys.executable, "-c", HOST], capture_output=True, text=True, timeout=60)
    assert said.stdout.split() == ["False", "True"], said.stderr


@linux
def test_an_engine_that_has_closed_the_providers_output_counts_as_a_cancel():
    reader, writer = os.pipe()
    os.close(reader)
    program = "from certshift.hooks.internals import cancelled; raise SystemExit(7 if cancelled() else 0)"
    with os.fdopen(writer, "w") as output:
        assert subprocess.run([sys.executable, "-c", program], stdout=output, timeout=60).returncode == 7


def test_an_unknown_input_is_told_from_a_known_one():
    sent = Struct()
    sent.update({"entries": rpc.UNKNOWN, "stack": "prod"})
    props = rpc.deserialize_properties(sent, True)
    assert (is_unknown(props["entries"]), is_unknown(props["stack"])) == (True, False)


def test_config_keys_are_listed_from_the_environment_and_from_the_runtime(monkeypatch):
    monkeypatch.setenv("PULUMI_CONFIG", '{"certshift:timeout": "1m"}')

    def read():
        pulumi.runtime.set_all_config({"certshift:onHold": "fail"})
        return all_config()

    assert contextvars.Context().run(read) == {"certshift:timeout": "1m", "certshift:onHold": "fail"}


@linux
def test_the_engines_arguments_are_found_through_a_launcher():
    """A shell named `pulumi` stands in for the engine here. The lab's destroys use the real one."""
    program = "from certshift.hooks.internals import *; print(*arguments_of(engine_process())[3:])"
    launcher = 'sh -c \'"$PYTHON" -c "$PROGRAM"; true\'; true'
    said = subprocess.check_output(
        ["pulumi", "-c", launcher, "destroy", "--config-file=prod.yaml"],
        executable="/bin/sh",
        env=os.environ | {"PYTHON": sys.executable, "PROGRAM": program},
        timeout=60,
    )
    assert said.split() == [b"destroy", b"--config-file=prod.yaml"]


def test_a_providers_mark_is_pulumis_own():
    assert rpc.is_rpc_secret(as_secret("x")) and rpc.unwrap_rpc_secret(as_secret("x")) == "x"


def test_a_widened_host_takes_more_calls_than_it_had_threads():
    together = threading.Barrier(6, timeout=30)
    with ThreadPoolExecutor(4) as pool:
        pool.submit(widen_host).result()
        assert sorted(pool.map(lambda _: together.wait(), range(6))) == list(range(6))


def test_a_program_with_a_job_or_a_timer_is_not_idle():
    async def look():
        loop, started, release = asyncio.get_running_loop(), threading.Event(), threading.Event()
        job = loop.run_in_executor(None, lambda: started.set() or release.wait())
        started.wait()
        seen = [program_is_idle()]
        release.set()
        await job
        await loop.shutdown_default_executor()
        timer = loop.call_later(60, print)
        seen.append(program_is_idle())
        timer.cancel()
        return [*seen, program_is_idle()]

    assert asyncio.run(look()) == [False, False, True]
