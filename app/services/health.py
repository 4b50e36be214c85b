"""Whether the database answers."""

from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock

from sqlalchemy import select

from app.errors import UnavailableError
from app.store.database import Database

_ANSWER_SECONDS = 2.5


class DatabaseCheck:
    """Asks from another thread, as a frozen server accepts a query and then says nothing, for ever."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._asker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="database-check")
        self._asking: Future[None] | None = None
        self._lock = Lock()

    def require_answer(self) -> None:
        with self._lock:
            if self._asking is None or self._asking.done():
                self._asking = self._asker.submit(self._ask)
            asking = self._asking
        try:
            asking.result(_ANSWER_SECONDS)
        except TimeoutError as error:
            raise UnavailableError(f"The database is not available: no answer in {_ANSWER_SECONDS} s.") from error

    def _ask(self) -> None:
        with self._database.read() as session:
            session.execute(select(1))
