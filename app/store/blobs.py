"""Bytes, stored compressed under their SHA-256."""

import hashlib
import zlib

from sqlalchemy.orm import Session

from app.store.database import upsert
from app.store.tables.models import Blob


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def put(session: Session, content: bytes) -> str:
    digest = digest_of(content)
    session.execute(
        upsert(session, Blob).values(digest=digest, compressed=zlib.compress(content)).on_conflict_do_nothing()
    )
    return digest


def get(session: Session, digest: str) -> bytes:
    return zlib.decompress(session.get_one(Blob, digest).compressed)
