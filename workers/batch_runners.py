"""Opens runners for a claimed batch's model, with its files, in the sandbox and environment that it belongs in."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager

from canitrace.app.services import models, queue
from canitrace.app.services.models import hub
from canitrace.app.services.models.draft import Draft
from canitrace.app.services.queue import Claim
from canitrace.app.store.tables.models import Revision
from canitrace.probe.contract.backends import runnable
from canitrace.workers import large_files, machine, measuring
from canitrace.workers.interpreter import Interpreter, Wanted
from canitrace.workers.keeping import Keeping
from canitrace.workers.kernels.cache import KernelCache
from canitrace.workers.probing.batch import BatchPlan
from canitrace.workers.probing.launching import ProbeSpec
from canitrace.workers.probing.limits import Limits
from canitrace.workers.probing.process import StoppedError
from canitrace.workers.probing.runner import CellRunner
from canitrace.workers.slots import SlotContext, wanted_by


def tenant_of(submitter_id: int | None) -> str:
    return "local" if submitter_id is None else f"token-{submitter_id}"


class BatchRunners:
    def __init__(self, context: SlotContext, claim: Claim, gpu: machine.Gpu | None) -> None:
        self.context, self.claim, self.gpu = context, claim, gpu
        self.called_off = threading.Event()
        self.cores = measuring.Cores(context.settings.home, self.stopped)
        # That of the last runner.
        self.interpreter: Interpreter | None = None

    @property
    def limits(self) -> Limits:
        return Limits(self.claim.lane.job.timeout_seconds, self.context.memory_limit_bytes)

    @contextmanager
    def opened(
        self, backends: Sequence[str], cold: bool, wanted: Wanted | None = None
    ) -> Iterator[tuple[CellRunner, Draft]]:
        context = self.context
        with context.database.read() as session:
            revision = session.get(Revision, self.claim.revision_id)
            if revision is None:
                raise queue.LeaseLostError
            model = models.draft_of(session, revision)
        # A submitter's code keeps to that submitter's sandbox and hub files, in anyone's job.
        tenant = tenant_of(self.claim.lane.job.submitter_id if model.is_trusted else model.sender_id)
        self._fetch_repositories(model, tenant)
        repositories = [hub.Pinned.parse(text) for text in model.repositories]
        backends = list(dict.fromkeys(backends))
        withheld = self._could_leak(model, backends)
        files = large_files.gather(context.database, context.settings, model.outside, withheld, self.stopped)
        kernels = KernelCache.of(context.settings, context.turns) if context.settings.kernel_cache else None
        device = self.claim.lane.device
        plan = BatchPlan(model.source, model.files, backends, device, self.limits, repositories, files, kernels)
        with (
            context.environments.use(wanted or wanted_by(self.claim.lane)) as interpreter,
            closing(CellRunner(context.pool, self.spec(interpreter, tenant), plan, cold, self.stopped)) as runner,
        ):
            self.interpreter = interpreter
            yield runner, model

    def keeping(self, runner: CellRunner, model: Draft) -> Keeping:
        withheld = self._is_others(model) and bool(model.outside.in_place or model.outside.uploaded)
        return Keeping(self.context, runner, withheld, self.stopped)

    def spec(self, interpreter: Interpreter, tenant: str) -> ProbeSpec:
        return self.context.probe_spec(interpreter, tenant, self.gpu)

    def stopped(self) -> bool:
        return self.called_off.is_set() or self.context.stopping.is_set()

    def _could_leak(self, model: Draft, backends: Sequence[str]) -> bool:
        """Whether someone else's code would run beside the model's large files, which no reader is shown."""
        return self._is_others(model) and any(row and row.runs_any_code for row in map(runnable, backends))

    def _is_others(self, model: Draft) -> bool:
        job = self.claim.lane.job
        return not job.by_admin and job.submitter_id != model.sender_id

    def _fetch_repositories(self, model: Draft, tenant: str) -> None:
        """From a thread that can be left behind, as a download cannot be interrupted."""
        if not model.repositories and not model.source.hub_id:
            return
        fetched: Future[None] = Future()

        def fetch() -> None:
            try:
                hub.fetch_for(
                    model, self.context.hub_cache(tenant), use_token=self.claim.lane.job.by_admin and model.is_trusted
                )
                fetched.set_result(None)
            except Exception as error:
                fetched.set_exception(error)

        threading.Thread(target=fetch, name="hub", daemon=True).start()
        while not wait([fetched], timeout=0.1).done:
            if self.stopped():
                raise StoppedError
        fetched.result()
