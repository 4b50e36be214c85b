"""Models, which are the rows of the matrix, their immutable revisions, and the users' own suites."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from canitrace.app.store.tables.base import NEVER_REUSE_IDS, Base, now


class Blob(Base):
    """Compressed bytes, stored once however many revisions hold them."""

    __tablename__ = "blobs"

    digest: Mapped[str] = mapped_column(primary_key=True)
    compressed: Mapped[bytes]


class Model(Base):
    __tablename__ = "models"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    # The revision submitted last, which is the one that the matrix shows.
    current_digest: Mapped[str]
    # None for the command line, which acts as an admin, and for a row that is shared.
    owner_id: Mapped[int | None] = mapped_column(ForeignKey("tokens.id"))
    # Its name means the same to everyone, as `arch:gpt2` does, so it belongs to nobody.
    shared: Mapped[bool] = mapped_column(default=False, server_default=false())
    created_at: Mapped[datetime] = mapped_column(default=now)


class Revision(Base):
    __tablename__ = "revisions"
    __table_args__ = (UniqueConstraint("model_id", "digest"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    model_id: Mapped[int] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    digest: Mapped[str]
    # The fields of probe.contract.ModelSource.
    source: Mapped[dict[str, Any]]
    # Relative path -> blob digest.
    files: Mapped[dict[str, str]]
    requirements: Mapped[list[str]]
    # Hub repositories to fetch before the sandbox closes, as "id@revision@commit", then what is wanted of them.
    repositories: Mapped[list[str]]
    # Whether an admin has sent these very files, and so vouches for their code.
    from_admin: Mapped[bool] = mapped_column(default=False)
    # Who last sent them. Unless an admin vouches for it, their code runs in that token's sandbox, whoever asks.
    sender_id: Mapped[int | None] = mapped_column(ForeignKey("tokens.id"))
    # The name of whoever sent them first, if that is known.
    author: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    # The fields of rules.outside.Outside, if it has any such files.
    outside: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)

    model: Mapped[Model] = relationship(lazy="joined", innerjoin=True)


class Suite(Base):
    __tablename__ = "suites"

    name: Mapped[str] = mapped_column(primary_key=True)
    owner_id: Mapped[int | None] = mapped_column(ForeignKey("tokens.id"))


class SuiteMember(Base):
    __tablename__ = "suite_members"

    suite: Mapped[str] = mapped_column(ForeignKey("suites.name", ondelete="CASCADE"), primary_key=True)
    model_id: Mapped[int] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), primary_key=True, index=True)
