"""Installs conda-forge packages: `conda PREFIX CACHE with-libraries|alone NAME==VERSION...`."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: str, cache: str, libraries: str, *specs: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(cache) / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    if libraries == "alone":
        wanted = {spec.partition("=")[0] for spec in specs}
        records = [record for record in records if record.name.normalized in wanted]
    await rattler.install(records, prefix, cache_dir=Path(cache) / "packages", show_progress=False)


if __name__ == "__main__":
    code = 0
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        code = 1
    # rattler's threads can crash the interpreter while it shuts down.
    os._exit(code)
