"""The engine, and the two kinds of transaction."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.orm import Session

from canitrace.app.errors import BadInputError, DatabaseUnavailableError, UnavailableError
from canitrace.app.settings import Settings
from canitrace.app.store.migrate import migrate
from canitrace.app.store.tables.base import Base, UtcDateTime, now

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

SQLITE_BUSY_SECONDS = 60
_FULL_SECONDS = 2.5
_PROGRAM_LIMIT_EXCEEDED = "54"
_POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    # A frozen worker must not hold its row locks for ever.
    "options": "-c idle_in_transaction_session_timeout=15000",
}


class Database:
    def __init__(self, url: str) -> None:
        self.engine = _create_engine(url)
        self._writer = self.engine.execution_options(writes=True)
        # Servers wait for room to be made. A command that someone is waiting for ends with this instead.
        self.disk_error: DatabaseUnavailableError | None = None
        self._failed_at: list[float] = []

    @contextmanager
    def read(self) -> Iterator[Session]:
        with _outages_named(), Session(self.engine, expire_on_commit=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits at the end. On SQLite it shuts out every other writer, so do nothing slow inside."""
        try:
            with _outages_named(), Session(self._writer, expire_on_commit=False) as session, session.begin():
                yield session
        except DatabaseUnavailableError as error:
            if getattr(getattr(error.__cause__, "orig", None), "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                # A cell can fill the disk for the moment that it takes to stop it, so one failure says little.
                recent = [at for at in self._failed_at if at > time.monotonic() - 2 * _FULL_SECONDS]
                self._failed_at = [*recent, time.monotonic()]
                if self._failed_at[-1] - self._failed_at[0] > _FULL_SECONDS:
                    self.disk_error = error
            raise

    def close(self) -> None:
        self.engine.dispose()


def database_url(settings: Settings) -> str:
    in_home = sa.URL.create("sqlite", database=str(settings.home / "canitrace.db"))
    return settings.database_url or in_home.render_as_string()


def open_database(settings: Settings) -> Database:
    """Connects, and brings the schema up to date."""
    try:
        settings.home.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise UnavailableError(f"Cannot create CANITRACE_HOME at {settings.home}: {error.strerror}.") from error
    database = Database(database_url(settings))
    with _outages_named():
        migrate(database.engine)
    return database


def upsert(session: Session, table: type[Base]) -> "postgresql.Insert | sqlite.Insert":
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update` on either database."""
    if session.get_bind().dialect.name == "sqlite":
        return sqlite.insert(table)
    # Imported here, so that a local check does not wait for it.
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def clock(session: Session) -> datetime:
    """The database's own time, so that leases do not depend on the workers' clocks agreeing."""
    if session.get_bind().dialect.name == "sqlite":
        return now()
    return session.scalars(sa.select(sa.func.clock_timestamp(type_=UtcDateTime))).one()


def _create_engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError) as error:
        raise BadInputError(
            "CANITRACE_DATABASE_URL is not a URL such as postgresql://USER:PASSWORD@HOST/NAME."
        ) from error
    kind = url.get_backend_name()
    if kind in ("postgres", "postgresql"):
        # The rest of such a password would be taken for the host, and then shown in errors.
        if "@" in f"{url.host}{url.database}":
            raise BadInputError("In CANITRACE_DATABASE_URL, write an @ in the password as %40.")
        options = {name: value for name, value in _POSTGRES_OPTIONS.items() if name not in url.query}
        url = url.set(drivername="postgresql+psycopg")
        return sa.create_engine(url, connect_args=options, pool_pre_ping=True, max_overflow=40, pool_timeout=5)
    if kind != "sqlite":
        raise BadInputError(f"CANITRACE_DATABASE_URL names {kind}; only postgresql and sqlite are supported.")
    engine = sa.create_engine(url, connect_args={"timeout": SQLITE_BUSY_SECONDS}, max_overflow=-1)
    sa.event.listen(engine, "connect", _configure_sqlite)
    sa.event.listen(engine, "begin", _begin_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _record: Any) -> None:
    connection.isolation_level = None
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA foreign_keys=ON")


def _begin_sqlite(connection: sa.Connection) -> None:
    # A transaction that reads and then writes fails at once, whatever the timeout, unless it takes the lock first.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")


@contextmanager
def _outages_named() -> Iterator[None]:
    try:
        yield
    except sa.exc.TimeoutError as error:
        raise DatabaseUnavailableError("The database is not available: every connection is in use.") from error
    except (sa.exc.DBAPIError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        lost = getattr(error, "connection_invalidated", False)
        damaged = type(cause) is sqlite3.DatabaseError
        # psycopg counts a value that is too large as an operational error, but waiting would not help it.
        too_large = str(getattr(cause, "sqlstate", "")).startswith(_PROGRAM_LIMIT_EXCEEDED)
        if too_large or not (lost or damaged or isinstance(error, sa.exc.OperationalError | sqlite3.OperationalError)):
            raise
        reason = str(cause).strip().partition("\n")[0]
        raise DatabaseUnavailableError(f"The database is not available: {reason}") from error
