"""Users' projects on disk, and their cells."""

import dataclasses
from contextlib import closing

from canitrace.app.services.models.arguments import ModelOptions, model_requests
from canitrace.app.services.models.drafting import draft_model
from canitrace.app.services.tokens import LOCAL_ADMIN
from canitrace.app.settings import Settings
from canitrace.probe.contract import Device, Scenario
from canitrace.workers import large_files
from canitrace.workers.probing.batch import BatchPlan
from canitrace.workers.probing.limits import Limits
from canitrace.workers.probing.runner import CellRunner

LARGE = b"7" * 1_000_001
FORM = "\ndef inputs():\n    return (torch.ones(2),), {}\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def state_of(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def request_for(script, **options):
    return model_requests([str(script)], ModelOptions(**options), Settings())[0]


def draft_for(script, actor=LOCAL_ADMIN, **options):
    return draft_model(request_for(script, **options), Settings(), actor)


def runner_for(bench, draft, backends, cold=False, **changes):
    files = large_files.gather(None, Settings(), draft.outside, False, lambda: False)
    plan = BatchPlan(draft.source, draft.files, backends, Device.CPU, Limits(300, 6000 << 20), (), files)
    return closing(CellRunner(bench.pool, dataclasses.replace(bench.spec, **changes), plan, cold, lambda: False))


def outcome_for(bench, draft, backend="fx", **options):
    with runner_for(bench, draft, [backend], **options) as runner:
        return runner.run(backend, Scenario.DEFAULT).outcome
