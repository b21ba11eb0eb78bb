"""The `certshift` command. Each subcommand is imported only when it is used."""

import inspect
import io
import sys

from cyclopts import App, CycloptsError, Parameter

from certshift.errors import CertshiftError

EXIT_USAGE = 2

app = App(name="certshift", help="Change TLS on a live Kubernetes cluster without failing a request.")
app.default_parameter = Parameter(negative=())
app.command("certshift.cli.adopt:adopt", name="adopt", help="Print the stack file for a live Gateway.")
app.command("certshift.cli.check:check", name="check", help="Judge stack files and Kubernetes manifests, offline.")
app.command("certshift.cli.demo:demo", name="demo", help="Move live apps under load in the lab, and count failures.")
app.command("certshift.cli.export:export", name="export", help="Write what a stack made as plain manifests.")
app.command("certshift.cli.init:init", name="init", help="Write a ready Pulumi project, with the policy pack.")
app.command("certshift.cli.patch:patch", name="patch", help="Edit a GitOps repository with the next safe step.")
app.command("certshift.cli.plan:plan", name="plan", help="Show what `pulumi up` would do, entry by entry.")
app.command("certshift.cli.schema:schema", name="schema", help="Print the stack file's JSON Schema, for editors.")
app.command("certshift.cli.lab:app", name="lab", help="Run a local cluster of real programs for experiments.")
app.command("certshift.cli.status:status", name="status", help="Compare a stack file with what is stored and served.")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # The line that lists a command would otherwise hide its docstring from its own `--help`.
    name = sys.argv[1] if sys.argv[1:] else ""
    if name in app and (command := app[name].default_command) and not name.startswith("-"):
        app[name].help = inspect.getdoc(command) or ""
    try:
        app(sys.argv[1:], exit_on_error=False)
    except CycloptsError:
        sys.exit(EXIT_USAGE)
    except CertshiftError as error:
        print(f"certshift: {error}", file=sys.stderr)
        sys.exit(EXIT_USAGE)
    except KeyboardInterrupt:
        sys.exit(130)
