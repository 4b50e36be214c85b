"""What a model's badge says."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import NotFoundError, unknown
from app.rules.verdicts import ABOUT_THE_BACKEND
from app.services import environments, models
from app.services.sweeping.pairs import without_build
from app.store.tables.environments import Track
from app.store.tables.results import Latest
from probe.contract import Backend, Device, Scenario, Verdict

Tone = Literal["good", "warn", "bad", "quiet"]


@dataclass(frozen=True)
class Badge:
    label: str
    message: str
    tone: Tone


def of_model(
    session: Session,
    model_id: int,
    backend: Backend | None,
    environment: str | None,
    scenario: Scenario,
    device: Device,
) -> Badge:
    """With no environment named, the newest torch that the model has run on."""
    revision = models.current_revision(session, models.find(session, model_id))
    shown = select(Track, Latest.verdict).join(Latest, Latest.track_id == Track.id)
    shown = shown.where(Latest.environment_id == Track.environment_id, Latest.revision_id == revision.id)
    shown = shown.where(Latest.scenario == scenario, Latest.device == device)
    if environment and environment not in (names := session.scalars(select(Track.name)).all()):
        raise NotFoundError(str(unknown("environment", environment, names)))
    shown = shown.where(Track.name == environment if environment else Track.listed)
    rows = session.execute(shown.where(Latest.backend == backend) if backend else shown).all()
    if not rows:
        return Badge(backend or "canitrace", "not run", "quiet")
    newest = max((track for track, _ in rows), key=environments.version_key)
    verdicts = [verdict for track, verdict in rows if track is newest]
    torch = f"torch {without_build(newest.environment.torch) or '?'}"
    judged = [verdict for verdict in verdicts if verdict in ABOUT_THE_BACKEND]
    if backend or not judged:
        verdict = Verdict.BROKEN if Verdict.BROKEN in verdicts else verdicts[0]
        return Badge(f"{backend} on {torch}" if backend else torch, verdict, _tone(judged))
    backends = "backend" if len(judged) == 1 else "backends"
    return Badge(torch, f"{judged.count(Verdict.PASS)} of {len(judged)} {backends} pass", _tone(judged))


def _tone(judged: list[Verdict]) -> Tone:
    if not judged:
        return "quiet"
    if set(judged) == {Verdict.PASS}:
        return "good"
    silent = Verdict.WRONG in judged or Verdict.FRAGILE in judged
    return "warn" if not silent and (Verdict.PASS in judged or Verdict.PARTIAL in judged) else "bad"
