"""The speeds of a check's results, as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from canitrace.api.printing import table
from canitrace.app.rules.changes import WORKING
from canitrace.app.rules.labels import way_of
from canitrace.app.rules.speed import HEADINGS, NOT_MEASURED, fastest
from canitrace.app.services.results import ResultView


def speeds_as_text(results: Sequence[ResultView]) -> Iterator[Table | Text]:
    alike: defaultdict[str, list[ResultView]] = defaultdict(list)
    for result in (each for each in results if each.verdict in WORKING):
        alike[f"{way_of(result.model, result.scenario, result.device)} on {result.environment}"].append(result)
    for where, some in alike.items():
        speeds = {result.backend: result.speed for result in some if result.speed}
        failed = {each.backend: check.detail for each in some for check in each.checks if check.name == NOT_MEASURED}
        if not (speeds or failed):
            continue
        unmeasured = [result.backend for result in some if not result.speed]
        yield Text(f"\nSpeed of {where}: {fastest(speeds, unmeasured)[1] if speeds else 'not measured.'}")
        if speeds:
            rows = table("Backend", *HEADINGS)
            for backend, speed in sorted(speeds.items(), key=lambda each: -each[1].speedup.median):
                rows.add_row(backend, *speed.cells)
            yield rows
        yield from (Text(f"    {backend}: {why}", "yellow") for backend, why in failed.items())
