"""The body of a webhook. Slack shows its `text`, and ignores the rest."""

import html
from typing import Any

from sqlalchemy.orm import Session

from app.rules.changes import ChangeKind
from app.rules.text import counted, one_line
from app.services.sweeping import changes
from app.services.sweeping.changes import ChangeFilter, ChangeView
from app.settings import Settings
from app.store.tables.sweeps import Run, Sweep

# A flaky cell is no news about torch.
NEWS = (ChangeKind.REGRESSED, ChangeKind.REMOVED, ChangeKind.FIXED, ChangeKind.CHANGED)
_LISTED = 200
_IN_WORDS = 10


def of_run(session: Session, settings: Settings, run: Run) -> dict[str, Any] | None:
    """None when nothing has changed."""
    listed = changes.recent(session, ChangeFilter(run=run.id), NEWS, _LISTED)
    if not listed:
        return None
    counts = changes.counts(session, ChangeFilter(run=run.id))
    url = settings.base_url and f"{settings.base_url.rstrip('/')}/changes?run={run.id}"
    lines = [f"Sweep {_literal(run.sweep.name)}: {', '.join(f'{n:,} {kind}' for kind, n in counts.items())}"]
    lines += map(_line, listed[:_IN_WORDS])
    if (more := sum(counts.get(kind, 0) for kind in NEWS) - _IN_WORDS) > 0:
        lines.append(f"and {counted(more, 'more change')}")
    return {
        "event": "changes",
        "text": "\n".join([*lines, f"<{url}|See the changes>"] if url else lines),
        "sweep": {"id": run.sweep_id, "name": run.sweep.name},
        "run": run.id,
        "job": run.job_id,
        "url": url,
        "counts": counts,
        "changes": [each.model_dump(mode="json", exclude={"sweep", "sweep_id", "run_id", "rerun"}) for each in listed],
    }


def trial(sweep: Sweep) -> dict[str, Any]:
    text = f"This is a test. Sweep {_literal(sweep.name)} will write here when something changes."
    return {"event": "test", "text": text, "sweep": {"id": sweep.id, "name": sweep.name}}


def _line(change: ChangeView) -> str:
    before, after = change.before, change.after
    moved = [
        f"{package} {getattr(before, package)} → {getattr(after, package)}"
        for package in ("torch", "transformers")
        if getattr(before, package) != getattr(after, package)
    ]
    where = _escaped(", ".join(moved) or f"torch {after.torch} on both sides")
    return f"• *{change.kind}* {_literal(change.model)} on {change.how}: {before.verdict} → {after.verdict} ({where})"


def _literal(text: str) -> str:
    """As code, in which Slack makes no link, mention or emphasis of it."""
    return "`" + _escaped(one_line(text).replace("`", "'")) + "`"


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
