"""`certshift patch`: edit a GitOps repository with the changes that are safe to merge now."""

from pathlib import Path

from certshift.cli.stack_file import AS_IN_FILE, StackOptions, connected, open_stack
from certshift.engine.live import Live
from certshift.engine.run import Run
from certshift.errors import InputError
from certshift.patch.describe import description
from certshift.patch.run import patch_repository


def patch(
    file: Path,
    /,
    *,
    repo: Path,
    options: StackOptions = AS_IN_FILE,
) -> None:
    """Edit a repository's manifests with the changes that are safe to merge now, and describe the pull request.

    It writes nothing to the cluster and makes no commit. For an object that comes from a chart or a generator, the
    description has the change and a ready patch. For example:

        certshift patch stacks/Pulumi.prod.yaml --repo ../fleet > pull-request.md

    Parameters
    ----------
    file
        The stack file.
    repo
        The folder with the manifests. Nothing outside it is written.
    """
    if not repo.is_dir():
        raise InputError(f"--repo {repo} is not a folder; give the checkout that holds the cluster's manifests")
    read, target = open_stack(file, options)
    with connected(read, target) as (world, cache):
        decisions = Run(Live(cache), world.stack, world.settings, world.intents).preview().wanted
    print(description(decisions, patch_repository(repo, decisions), repo))
