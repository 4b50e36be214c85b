"""Two known bisects over real releases. They download about five releases beyond those of `make test-releases`."""

import json
import sys
import tempfile
import time

from tests.support.processes import EXAMPLES, canitrace
from tests.support.releases import ENVIRONMENTS

# The model, the backend, the range, and each change as the earlier release and both verdicts.
KNOWN = [
    ("tensor_hasattr_size", "dynamo", "2.3", "2.8", [("2.4.1", "fail", "wrong"), ("2.7.1", "wrong", "pass")]),
    ("bert_tokenizer_kwargs", "pre_autograd", "2.1", "2.3", [("2.1.2", "pass", "fail")]),
]


def main() -> int:
    missed = 0
    with tempfile.TemporaryDirectory() as home:
        for model, backend, first, last, expected in KNOWN:
            arguments = [EXAMPLES / f"{model}.py", "--backend", backend, "--from", first, "--to", last, "--json"]
            started = time.monotonic()
            finished = canitrace("bisect", *arguments, home=home, environments_dir=ENVIRONMENTS, timeout=7200)
            if finished.returncode:
                sys.exit(finished.stderr)
            found = json.loads(finished.stdout)
            print(f"{model} on {backend}: {len(found['steps'])} trials in {time.monotonic() - started:.0f} s")
            for change in found["changes"]:
                print(f"  {change['summary']}")
            sides = [(change["before"], change["after"]) for change in found["changes"]]
            right = [(old["torch"].partition("+")[0], old["verdict"], new["verdict"]) for old, new in sides] == expected
            print(
                f"  Not run: {', '.join(found['not_run']) or 'none'}. {'As known' if right else f'MISSED {expected}'}."
            )
            missed += not right
    return missed


if __name__ == "__main__":
    sys.exit(main())
