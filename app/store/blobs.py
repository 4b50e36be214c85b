"""Bytes, stored compressed under their SHA-256."""

import hashlib
import zlib
from collections.abc import Iterable

from sqlalchemy.orm import Session

from app.store.database import upsert
from app.store.tables.models import Blob


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def put(session: Session, content: bytes) -> str:
    put_all(session, [content])
    return digest_of(content)


def put_all(session: Session, contents: Iterable[bytes]) -> None:
    by_digest = sorted({digest_of(content): content for content in contents}.items())
    if rows := [{"digest": digest, "compressed": zlib.compress(content)} for digest, content in by_digest]:
        session.connection().execute(upsert(session, Blob).on_conflict_do_nothing(), rows)


def get(session: Session, digest: str) -> bytes:
    return zlib.decompress(session.get_one(Blob, digest).compressed)
