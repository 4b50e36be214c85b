"""Packs and unpacks a project's files in memory. Nothing from an archive can name a place outside its folder."""

import bisect
import io
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import IO

from canitrace.app.errors import BadInputError, TooLargeError
from canitrace.app.rules.text import is_plain_line

MAX_FILES = 20_000
_MOST_CHARACTERS_IN_PATHS = 2_500_000
# The opening of each entry in a zip's directory, which zipfile reads whole. A zip that is stored inside has them too.
_ZIP_ENTRY = b"PK\x01\x02"
_MOST_PAX_HEADERS = 100
_LITTER = {"__MACOSX", "__pycache__", ".git", ".DS_Store"}
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


def safe_path(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or not path.parts or ":" in path.parts[0]:
        raise BadInputError(f"The path {name[:200]!r} leads outside the project's folder.")
    if not is_plain_line(name) or len(name) > 1000 or max(len(part.encode()) for part in path.parts) > 255:
        raise BadInputError(f"The path {name[:200]!r} is too long, or holds control characters.")
    return str(path)


def check_no_clashes(files: Iterable[str]) -> None:
    names = sorted(files)
    for name in names:
        inside = bisect.bisect_left(names, f"{name}/")
        if inside < len(names) and names[inside].startswith(f"{name}/"):
            raise BadInputError(f"{name!r} is both a file and a folder.")


def is_litter(name: str) -> bool:
    parts = PurePosixPath(name).parts
    return bool(_LITTER.intersection(parts)) or parts[-1].startswith("._")


def pack(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def unpack(archive: bytes, max_bytes: int, bytes_left: int | None = None) -> dict[str, bytes]:
    """`bytes_left` is what the request's other archives have left of `max_bytes`."""
    files: dict[str, bytes] = {}
    room, characters = max_bytes if bytes_left is None else bytes_left, 0
    members = _zip_members if archive.startswith(b"PK") else _tar_members
    try:
        for count, (name, size, stream) in enumerate(members(archive), start=1):
            room, characters = room - size, characters + len(name)
            if characters > _MOST_CHARACTERS_IN_PATHS:
                raise TooLargeError(f"The archive's paths come to over {_MOST_CHARACTERS_IN_PATHS:,} characters.")
            if count > MAX_FILES or room < 0:
                raise TooLargeError(
                    f"The archive unpacks to more than {max_bytes / 1e6:g} MB (CANITRACE_MAX_REQUEST_MB) "
                    f"or {MAX_FILES:,} files."
                )
            if stream is not None and not is_litter(path := safe_path(name)):
                files[path] = stream.read(size)
    except _DAMAGE as error:
        raise BadInputError(f"The archive is not a readable zip or tar file: {error}".partition("\n")[0]) from error
    return files


def _zip_members(archive: bytes) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    if archive.count(_ZIP_ENTRY) > 5 * MAX_FILES:
        raise TooLargeError(f"The archive holds more than {MAX_FILES:,} files.")
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        for member in opened.infolist():
            if stat.S_ISLNK(member.external_attr >> 16):
                raise _not_a_file(member.filename)
            # Python bounds what one read may inflate for these two methods only.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise BadInputError(f"{member.filename[:200]!r} in the archive is not compressed with deflate.")
            is_folder = member.filename.endswith(("/", "\\"))
            yield member.filename, member.file_size, None if is_folder else opened.open(member)


class _BoundedTarInfo(tarfile.TarInfo):
    """tarfile reads an extended header or a sparse file's map whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type == tarfile.GNUTYPE_SPARSE:
            raise _not_a_file(self.name)
        if (not self.isreg() and self.size > 1 << 16) or len(archive.pax_headers) > _MOST_PAX_HEADERS:
            raise BadInputError("The archive has a header that is too large.")
        member: tarfile.TarInfo = super()._proc_member(archive)  # type: ignore[misc]
        return member

    def _proc_gnusparse_10(self, following: tarfile.TarInfo, *_: object) -> None:
        raise _not_a_file(following.name)


def _tar_members(archive: bytes) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    with tarfile.open(fileobj=io.BytesIO(archive), tarinfo=_BoundedTarInfo) as opened:
        while member := opened.next():
            # It would keep every member, each with its extended headers.
            opened.members.clear()  # type: ignore[attr-defined]
            if not (member.isfile() or member.isdir()) or member.size < 0:
                raise _not_a_file(member.name)
            yield member.name, member.size, opened.extractfile(member)


def _not_a_file(name: str) -> BadInputError:
    return BadInputError(f"{name[:200]!r} in the archive is sparse, a link or a device. Only plain files are taken.")
