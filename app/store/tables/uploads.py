"""Large files. They are kept in parts, so that no process has to hold one whole."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from canitrace.app.store.tables.base import NEVER_REUSE_IDS, Base


class Upload(Base):
    __tablename__ = "uploads"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    # None until all of it has arrived, and has been seen to have this SHA-256.
    digest: Mapped[str | None] = mapped_column(unique=True)
    size: Mapped[int]


class UploadPart(Base):
    __tablename__ = "upload_parts"

    upload_id: Mapped[int] = mapped_column(ForeignKey("uploads.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class UploadSender(Base):
    """Someone who has sent every byte of the file, and so may name it."""

    __tablename__ = "upload_senders"

    upload_id: Mapped[int] = mapped_column(ForeignKey("uploads.id", ondelete="CASCADE"), primary_key=True)
    # The token's name, which a renewed token keeps. Empty for the command line.
    sender: Mapped[str] = mapped_column(primary_key=True)
    # When they last sent it, or named it in a model.
    used_at: Mapped[datetime]
