"""`certshift schema`: the stack file's JSON Schema."""

import json

from certshift.stack.schema import include_schema, stack_schema


def schema(*, include: bool = False) -> None:
    """Print the stack file's JSON Schema, for completion and checks in an editor.

    Save it with `certshift schema > stacks/.schema.json`, and begin a stack file with the line
    `# yaml-language-server: $schema=.schema.json`.

    Parameters
    ----------
    include
        Print the schema of an included file instead, whose keys have no `certshift:` prefix.
    """
    print(json.dumps(include_schema() if include else stack_schema(), indent=2))
