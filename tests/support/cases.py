"""Scripts that show faults from public bug reports, and their measured verdicts by release and backend."""

import json
from pathlib import Path

CASES = Path(__file__).parents[1] / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
