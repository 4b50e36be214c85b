"""What a diagnosis found, as it is stored and shown."""

from typing import Literal

from pydantic import BaseModel, Field

from canitrace.probe.contract import Location, Repro, Verdict
from canitrace.probe.contract.insights import Divergence, Split
from canitrace.probe.contract.looks import Clues, Layer


class Step(BaseModel):
    """One change of a workaround."""

    name: str
    lines: str = Field(description="To paste before the capture. Those on `kwargs` also go before each call.")
    caveat: str
    drops: str = Field(default="", description="The output that it leaves out. All the rest was compared.")


class Workaround(BaseModel):
    name: str = Field(description="The names of its steps, joined with ` + `.")
    verdict: Verdict = Field(description="Of the cell with these steps, against the unchanged eager model.")
    summary: str
    steps: list[Step]
    clues: Clues | None = Field(default=None, description="What it was aimed at, if it is no general change.")


class Attempt(BaseModel):
    name: str
    verdict: Verdict
    summary: str


class Confirmation(BaseModel):
    """What came of running a repro script in the cell's environment."""

    same_cause: bool
    summary: str


class FaultyPart(BaseModel):
    path: str = Field(description="The smallest submodule that shows it; empty for the model's own code.")
    class_name: str
    original: bool = Field(description="Whether it is the result's own fault, and not one that lies behind it.")
    verdict: Verdict
    summary: str
    location: Location | None = None
    confirmation: Confirmation | None = Field(default=None, description="Of the repro script for this submodule alone.")


class Rung(BaseModel):
    """The cell, run up to one layer of its backend."""

    layer: Layer
    name: str
    fault: Literal["absent", "shows", "not known", "not tried"] = Field(
        description="It `shows` only as the same finding. Any other failure is `not known`."
    )
    detail: str = ""


class LayerAtFault(BaseModel):
    layer: Layer | None = Field(description="Null where it is not known.")
    candidates: list[Layer] = Field(description="Those that the fault may lie in: only `layer`, if that is known.")
    off: list[str] = Field(default=[], description="The fault is gone with these off. Each is `subsystem:name`.")
    title: str = Field(description="Such as `inductor, joint_graph_passes: constant_fold_uniform_value`.")
    summary: str
    rungs: list[Rung]


class Mark(BaseModel):
    """Nodes of one of the result's graphs, by their positions."""

    graph: int = Field(description="Its place among the result's graphs.")
    node: int | None = Field(description="The operator's own, if it can be told from the others.")
    nodes: list[int] = Field(description="All that stand for the operator, or for its stretch.")


class FirstOperator(BaseModel):
    summary: str
    found: Divergence
    mark: Mark | None = None


class Removal(BaseModel):
    """A change with which the cell was seen to agree with eager, without this break and with no new one."""

    step: Step
    breaks_left: int


class RankedBreak(BaseModel):
    split: Split
    summary: str = Field(description="How much it splits.")
    removed_by: Removal | None = None


class Findings(BaseModel):
    layer: LayerAtFault | None = None
    operator: FirstOperator | None = None
    breaks: list[RankedBreak] = Field(default=[], description="For a `partial`: those that split the most come first.")
    workarounds: list[Workaround] = []
    attempts: list[Attempt] = Field(default=[], description="Every set of changes that was tried, in order.")
    faults: list[FaultyPart] = []
    confirmation: Confirmation | None = Field(default=None, description="Of the result's own repro script.")
    notes: list[str] = []
    finished: bool = Field(default=True, description="False when it was cut short; what it had found still holds.")
    seconds: float = 0.0
    # By the submodule's path. The scripts are served apart.
    repros: dict[str, Repro] = Field(default={}, exclude=True)

    @property
    def culprits(self) -> list[str]:
        return list(dict.fromkeys(fault.path for fault in self.faults if fault.path))

    def locations(self) -> list[Location | None]:
        found = self.operator and self.operator.found
        operators = [found.operator, *filter(None, [found.in_eager]), *found.stretch] if found else []
        places = [*(it.location for it in self.faults), *(it.location for it in operators)]
        return places + [it.split.location for it in self.breaks]
