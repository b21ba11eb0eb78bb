"""The plan for a terminal and for a pull request. Names and messages come from the cluster, and stay text in both."""

from collections.abc import Callable, Iterator

from certshift.files.markdown import escaped
from certshift.files.mistakes import counted, printable
from certshift.plan.report import EntryPlan, Outcome, Plan

_WORDS: dict[Outcome, str] = {
    "change": "changes",
    "awaitingCommit": "awaits a commit",
    "held": "held",
    "none": "no change",
}


def summary(plan: Plan) -> str:
    counts = [f"{plan.count('change')} to change", f"{plan.count('held')} held", f"{plan.count('none')} unchanged"]
    waiting = [f"{plan.count('awaitingCommit')} awaiting a commit"] if plan.count("awaitingCommit") else []
    return f"{counted(len(plan.entries), 'entry', 'entries')}: {', '.join([*counts, *waiting])}."


def _shown(plan: Plan) -> list[EntryPlan]:
    """Holds come first."""
    worth_a_look = (each for each in plan.entries if each.outcome != "none" or each.warnings or each.leaves)
    return sorted(worth_a_look, key=lambda each: each.outcome != "held")


def _heading(entry: EntryPlan) -> str:
    name = entry.label if entry.title == entry.label else f"{entry.title} ({entry.label})"
    return f"{name}: {'leaves the stack, ' if entry.leaves else ''}{_WORDS[entry.outcome]}"


def _lists(entry: EntryPlan, escape: Callable[[str], str] = str) -> Iterator[tuple[str, list[str]]]:
    """Each one's title and its lines, which are numbered where their order counts."""
    lists = (
        ("Held", False, [f"{each.reason}: {each.cause.rstrip('.')}. Fix: {each.fix}." for each in entry.holds]),
        ("Stages", True, [_detailed(each.name, each.detail) for each in entry.stages]),
        ("Objects", False, [_detailed(f"{each.action} {each.object}", each.detail) for each in entry.objects]),
        ("A client may notice", False, list(entry.notices)),
        ("Warnings", False, list(entry.warnings)),
    )
    for title, numbered, items in lists:
        if items:
            yield title, [f"{f'{n}.' if numbered else '-'} {escape(each)}" for n, each in enumerate(items, 1)]


def _detailed(name: str, detail: str) -> str:
    return f"{name}: {detail}" if detail else name


def as_text(plan: Plan) -> str:
    lines = []
    for entry in _shown(plan):
        lines += [_heading(entry), f"  {entry.summary}"]
        for title, items in _lists(entry):
            lines += [f"  {title}:", *(f"    {each}" for each in items)]
        lines.append("")
    return "\n".join(map(printable, [*lines, *(f"warning: {each}" for each in plan.warnings), summary(plan)]))


def as_markdown(plan: Plan) -> str:
    blocks = [f"## What `pulumi {plan.command}` would do to the stack {escaped(plan.stack)}", summary(plan)]
    blocks += [f"Warning: {escaped(warning)}" for warning in plan.warnings]
    if shown := _shown(plan):
        rows = (f"| {escaped(each.title)} | {_WORDS[each.outcome]} | {escaped(_gist(each))} |" for each in shown)
        blocks.append("\n".join(["| Host or entry | Outcome | In short |", "|---|---|---|", *rows]))
    for entry in shown:
        blocks += [f"### {escaped(_heading(entry))}", f"**Plan:** {escaped(entry.summary)}"]
        for title, items in _lists(entry, escaped):
            blocks += [f"**{title}**", "\n".join(items)]
    return "\n\n".join(blocks)


def _gist(entry: EntryPlan) -> str:
    return ", ".join(each.reason for each in entry.holds) or entry.summary
