"""Draws a load's requests as text: one row per host or client, one column per slice of time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from certshift_lab.load import Sample

GOOD, FAILED, SILENT = ".", "X", " "
LEGEND = f"{GOOD} all answered well   {FAILED} some failed   blank: none sent"


def draw(
    samples: Sequence[Sample],
    events: Iterable[tuple[float, str]] = (),
    row_of: Callable[[Sample], str] = lambda sample: sample.host,
    width: int = 50,
) -> str:
    """`events` are (time, label) pairs on the load's clock."""
    if not samples:
        return "no requests"
    duration = max(sample.time for sample in samples) or 1

    def column(time: float) -> int:
        return min(int(time / duration * width), width - 1)

    rows: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        rows[row_of(sample)].append(sample)
    margin = max(map(len, rows))
    lines = [f"{'':{margin}}  {'0 s'}{f'{duration:.1f} s':>{width - 3}}"]
    for label, row in sorted(rows.items()):
        failed = [column(sample.time) for sample in row if sample.cause]
        marks = {column(sample.time): GOOD for sample in row} | dict.fromkeys(failed, FAILED)
        cells = "".join(marks.get(index, SILENT) for index in range(width))
        lines.append(f"{label:{margin}}  {cells}  {len(failed):,} of {len(row):,} failed")
    lines += [f"{'':{margin + 2 + column(time)}}^ {label}" for time, label in sorted(events)]
    return "\n".join(lines)
