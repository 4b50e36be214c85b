"""Whether eager gives the same numbers in two environments: a process in the first records, and the other compares."""

from __future__ import annotations

from .. import devices, locations, shortages
from ..contract import RECORD, CellRequest, Fault, Outcome, Progress, Stage, Verdict
from ..failures import describe_error, headline, is_our_slip
from ..judge.reference import EagerError
from ..models.subject import NotAvailableError
from ..record import Record
from .comparing import compare
from .recording import record


def run(request: CellRequest, progress: Progress) -> Outcome:
    locations.set_folder(request.folder)
    shortages.set_memory_limit(request.memory_limit_bytes)
    stages = Record(progress)
    try:
        devices.prepare(request.device)
        return (record if request.experiment.drift == RECORD else compare)(request, stages)
    except (Exception, SystemExit) as error:
        shortage = shortages.shortage_behind(error)
        if isinstance(error, NotAvailableError) and not shortage:
            return Outcome(Verdict.UNAVAILABLE, str(error), fault=error.fault)
        failure = describe_error((isinstance(error, EagerError) and error.__cause__) or error, stages.stage)
        if shortage:
            return Outcome(Verdict.ERROR, f"{shortage.what}: {headline(failure)}", failure, fault=Fault.MACHINE)
        if stages.stage in (Stage.LOAD, Stage.EAGER) and not is_our_slip(error):
            return Outcome(Verdict.BROKEN, headline(failure), failure)
        return Outcome(Verdict.ERROR, f"canitrace failed: {headline(failure)}", failure)
