"""A run's notice, of which Slack shows only `text`, and its delivery: signed, retried, and waited for by nothing."""

import hmac
import html
import json
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import null, select, update
from sqlalchemy.orm import Session, undefer

from canitrace.app.errors import BadInputError, NotFoundError
from canitrace.app.rules.all_clear import in_lines
from canitrace.app.rules.changes import ChangeKind
from canitrace.app.rules.text import counted, one_line
from canitrace.app.rules.torch_or_transformers import Mover
from canitrace.app.services.sweeps import changes, conclusions, definitions
from canitrace.app.services.sweeps.changes import ChangeFilter, ChangeView
from canitrace.app.services.tokens import Actor
from canitrace.app.settings import Settings
from canitrace.app.store.database import Database, clock
from canitrace.app.store.tables.sweeps import Delivery, Run, RunState, Sweep

RETRY_SECONDS = (2, 15, 60, 300, 1800, 7200, 21_600)
SIGNATURE_HEADER = "X-Canitrace-Signature"
_TIMEOUT_SECONDS = 10
# Should the sender die, another takes the notice after this.
_LEASE = timedelta(minutes=2)
# A flaky cell is no news about torch.
_NEWS = (ChangeKind.REGRESSED, ChangeKind.REMOVED, ChangeKind.FIXED, ChangeKind.CHANGED)
_LISTED = 200
_IN_WORDS = 10
_MOVED_BY = {
    None: "",
    Mover.EDIT: "; the model's edit did it",
    Mover.COLUMN: "; not the model's edit",
    Mover.UNCLEAR: "; the model was edited too",
}


def address(settings: Settings, sweep: Sweep) -> str | None:
    return sweep.webhook or (settings.webhook_url.get_secret_value() if settings.webhook_url else None)


def secret(settings: Settings, sweep: Sweep) -> str:
    return settings.webhook_secret.get_secret_value() if settings.webhook_secret else sweep.webhook_secret


def queue_notice(session: Session, settings: Settings, run: Run, marks: list[str]) -> None:
    """For its changes, and for any of the marks of what went unchecked that the run before did not have."""
    if not address(settings, run.sweep):
        return
    earlier = (Run.sweep_id == run.sweep_id, Run.told.is_not(None))
    untold = set(marks).difference(*session.scalars(select(Run.told).where(*earlier)))
    session.execute(update(Run).where(*earlier).values(told=null()))
    run.told = marks
    if body := _notice_of(session, settings, run, even_without_changes=bool(untold)):
        _queue(session, run.sweep_id, run.id, body)


def queue_test(session: Session, settings: Settings, actor: Actor, sweep_id: int) -> Delivery:
    sweep = definitions.find(session, sweep_id)
    actor.require_owner(sweep.owner_id, "test this sweep's webhook")
    if address(settings, sweep) is None:
        raise BadInputError("This sweep has no webhook, and CANITRACE_WEBHOOK_URL is not set.")
    return _queue(session, sweep.id, None, _test_notice(sweep))


def retry(session: Session, actor: Actor, delivery_id: int) -> Delivery:
    """Makes the next attempt now, to the address that the sweep has now."""
    delivery = session.get(Delivery, delivery_id, with_for_update=True)
    if delivery is None:
        raise NotFoundError(f"There is no delivery {delivery_id}.")
    actor.require_owner(definitions.find(session, delivery.sweep_id).owner_id, "send this notice again")
    if delivery.delivered_at is None:
        delivery.next_attempt_at = clock(session)
    return delivery


def send_due(database: Database, settings: Settings, moment: datetime | None = None) -> None:
    with database.read() as session:
        is_due = Delivery.next_attempt_at <= (moment or clock(session))
        due = session.execute(select(Delivery.id, Delivery.attempts).where(is_due).order_by(Delivery.id)).all()
    for delivery_id, attempts in due:
        with database.write() as session:
            untaken = select(Delivery).where(Delivery.id == delivery_id, Delivery.attempts == attempts)
            delivery = session.scalar(untaken.options(undefer(Delivery.body)).with_for_update())
            if delivery is None:
                continue
            delivery.attempts, delivery.next_attempt_at = attempts + 1, clock(session) + _LEASE
            sweep = session.get_one(Sweep, delivery.sweep_id)
        problem = _send(address(settings, sweep), secret(settings, sweep), delivery)
        with database.write() as session:
            if sent := session.get(Delivery, delivery_id, with_for_update=True):
                _note(sent, problem, clock(session))


def _queue(session: Session, sweep_id: int, run_id: int | None, body: dict[str, Any]) -> Delivery:
    delivery = Delivery(sweep_id=sweep_id, run_id=run_id, body=body, next_attempt_at=clock(session))
    session.add(delivery)
    session.flush()
    return delivery


def _note(delivery: Delivery, problem: str | None, moment: datetime) -> None:
    if problem is None or delivery.delivered_at:
        delivery.delivered_at, delivery.problem, delivery.next_attempt_at = moment, None, None
        return
    waits = RETRY_SECONDS[delivery.attempts - 1 :]
    delivery.problem, delivery.next_attempt_at = problem, moment + timedelta(seconds=waits[0]) if waits else None


def _send(url: str | None, key: str, delivery: Delivery) -> str | None:
    """What went wrong, in words that leave out the address: anyone who has Slack's can write to the channel."""
    # Imported on use, so that `serve` starts sooner.
    import httpx

    if url is None:
        return "The sweep no longer has a webhook."
    body = json.dumps({"id": delivery.id, "created_at": delivery.created_at.isoformat(), **delivery.body}).encode()
    signature = "sha256=" + hmac.new(key.encode(errors="replace"), body, "sha256").hexdigest()
    headers = {"Content-Type": "application/json", "User-Agent": "canitrace", SIGNATURE_HEADER: signature}
    try:
        # Streamed, so that the answer's body is never read. Redirects are not followed.
        with httpx.stream("POST", url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS) as response:
            return None if response.is_success else f"The receiver answered with status {response.status_code}."
    except httpx.TimeoutException:
        return f"The receiver did not answer within {_TIMEOUT_SECONDS} seconds."
    except httpx.TransportError as error:
        return one_line(f"The receiver cannot be reached: {error}")
    except (httpx.InvalidURL, UnicodeError):
        return "The webhook's address is not valid."


def _notice_of(session: Session, settings: Settings, run: Run, even_without_changes: bool) -> dict[str, Any] | None:
    listed = changes.recent(session, ChangeFilter(run=run.id), _NEWS, _LISTED)
    if not listed and not even_without_changes:
        return None
    counts, conclusion = changes.counts(session, ChangeFilter(run=run.id)), conclusions.of(run)
    failed = run.state is RunState.FAILED
    path, label = (f"changes?run={run.id}", "See the changes") if listed else (f"sweeps/{run.sweep_id}", "See the run")
    url = settings.base_url and f"{settings.base_url.rstrip('/')}/{path}"
    outcome = (
        conclusion.in_words(counts) if run.state is RunState.DONE else f"{run.state}. {_literal(run.problem or '')}"
    )
    lines = [f"Sweep {_literal(run.sweep.name)}: {outcome}", *map(_line, listed[:_IN_WORDS])]
    if (more := sum(counts.get(kind, 0) for kind in _NEWS) - _IN_WORDS) > 0:
        lines.append(f"and {counted(more, 'more change')}")
    unchecked = in_lines(conclusion.not_known, _IN_WORDS, conclusion.not_known_count)
    lines += (f"• *not known* {_literal(line)}" for line in unchecked)
    return {
        "event": "failed" if failed else "changes" if listed else "not_known",
        "text": "\n".join([*lines, f"<{url}|{label}>"] if url else lines),
        "sweep": {"id": run.sweep_id, "name": run.sweep.name},
        "run": run.id,
        "job": run.job_id,
        "url": url,
        "counts": counts,
        "changes": [each.model_dump(mode="json", exclude={"sweep", "sweep_id", "run_id", "rerun"}) for each in listed],
        "problem": run.problem,
        **conclusion.model_dump(mode="json"),
    }


def _test_notice(sweep: Sweep) -> dict[str, Any]:
    text = f"This is a test. Sweep {_literal(sweep.name)} will write here when something changes."
    return {"event": "test", "text": text, "sweep": {"id": sweep.id, "name": sweep.name}}


def _line(change: ChangeView) -> str:
    before, after = change.before, change.after
    moved = [
        f"{package} {getattr(before, package)} → {getattr(after, package)}"
        for package in ("torch", "transformers")
        if getattr(before, package) != getattr(after, package)
    ]
    where = _escaped(", ".join(moved) or f"torch {after.torch} on both sides") + _MOVED_BY[change.moved_by]
    cell = f"{_literal(change.model)} on {change.how} in {_literal(change.column)}"
    why = f" {_literal(change.reason)}" if before.verdict is after.verdict and before.caveats != after.caveats else ""
    return f"• *{change.kind}* {cell}: {before.verdict} → {after.verdict} ({where}){why}"


def _literal(text: str) -> str:
    """As code, in which Slack makes no link, mention or emphasis of it."""
    return "`" + _escaped(one_line(text, 600).replace("`", "'")) + "`"


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)
