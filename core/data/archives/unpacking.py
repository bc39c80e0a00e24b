"""Unpacking zip and tar archives. Members are written under numbers, so no name or link can lead outside."""

import errno
import lzma
import math
import shutil
import stat
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from acclimate.core.data.archives.listing import Listing, Tally
from acclimate.core.data.images.examining import ARCHIVE_ENDING, head_of, pointer_cause
from acclimate.core.data.imageset import NamedFile, Skipped
from acclimate.core.data.names import clean_path, suffix
from acclimate.core.errors import AcclimateError
from acclimate.core.files import unwritable

_ZIP = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")
_COMPRESSED_TAR = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_UNSUPPORTED = {b"Rar!\x1a": "RAR", b"7z\xbc\xaf": "7z", b"\x28\xb5\x2f\xfd": "Zstandard"}
_ZIPPED_DOCUMENTS = {"docx", "xlsx", "xlsm", "pptx", "odt", "ods", "odp", "numbers", "pages"}
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_EXTENDED_HEADERS = b"xXgLK"
_LONGEST_PATH = 4096
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
    LookupError,
)


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    is_folder: bool
    open: Callable[[], IO[bytes] | None] | None
    """None for a symbolic link or a device."""


def is_archive(given: NamedFile) -> bool:
    """Detect an archive by its content or its name, since an upload may lose its name, or be damaged."""
    head = head_of(given)
    packed = head.startswith((*_ZIP, *_COMPRESSED_TAR, *_UNSUPPORTED)) or head[257:262] == b"ustar"
    return (packed and suffix(given.path) not in _ZIPPED_DOCUMENTS) or bool(ARCHIVE_ENDING.search(given.path))


def unpack(archive: NamedFile, scratch: Path, tally: Tally) -> Listing:
    """Check the archive's whole index against the limits, then write its files into a new folder in `scratch`."""
    with opened(archive, tally) as members:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        return [_write(path, member, folder / str(number)) for number, (path, member) in enumerate(members)]


@contextmanager
def opened(archive: NamedFile, tally: Tally) -> Iterator[list[tuple[str, Member]]]:
    """Yield the files that are worth reading, with their paths, in the archive's own order."""
    head = head_of(archive)
    if cause := pointer_cause(head):
        raise AcclimateError("not_downloaded", f"'{archive.path}': {cause}")
    for magic, kind in _UNSUPPORTED.items():
        if head.startswith(magic):
            raise _unsupported(archive, f"is a {kind} archive")
    index = _zip_index if head.startswith(_ZIP) else _tar_index
    with ExitStack() as stack:
        with _explained(archive):
            members = stack.enter_context(index(archive, tally))
            wanted = _admitted(members, archive.file, tally)
        yield wanted


def copy_member(path: str, member: Member, destination: IO[bytes]) -> Skipped | None:
    try:
        packed = member.open() if member.open else None
        if packed is None:
            return Skipped(path, "A link in an archive is not followed. Pack the file itself.")
        with packed:
            shutil.copyfileobj(packed, destination)
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise AcclimateError("disk_full", "The disk is too full to unpack the archive. Free some space.") from error
        if isinstance(error, OSError) and unwritable(error):
            raise
        return Skipped(path, "The file is damaged inside the archive.")
    return None


@contextmanager
def _explained(archive: NamedFile) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise AcclimateError(
            "damaged_archive",
            f"'{archive.path}' is cut short or damaged, or is not a whole zip or tar archive. Pack or copy it again.",
        ) from error


def _unsupported(archive: NamedFile, cause: str) -> AcclimateError:
    return AcclimateError(
        "unsupported_archive", f"'{archive.path}' {cause}. Unpack it and give the folder, or a plain zip or tar of it."
    )


def _admitted(members: Iterator[Member], archive: Path, tally: Tally) -> list[tuple[str, Member]]:
    wanted = []
    size = 0
    for member in members:
        if len(member.name) > _LONGEST_PATH or member.size < 0:
            raise ValueError("no file system holds such a file")
        # Junk counts too: a compressed tar is inflated even to pass over it.
        tally.unpack(member.size)
        size += member.size
        tally.limits.enforce_expansion(size, archive)
        path = clean_path(member.name)
        if tally.admit(path, folder=member.is_folder) and not member.is_folder:
            wanted.append((path, member))
    return wanted


def _write(path: str, member: Member, file: Path) -> NamedFile | Skipped:
    with file.open("wb") as unpacked:
        skipped = copy_member(path, member, unpacked)
    if skipped:
        file.unlink()
    return skipped or NamedFile(path, file)


@contextmanager
def _zip_index(archive: NamedFile, tally: Tally) -> Iterator[Iterator[Member]]:
    def member(info: zipfile.ZipInfo) -> Member:
        if info.flag_bits & _ENCRYPTED:
            raise _unsupported(archive, "needs a password")
        if info.compress_type not in _ZIP_METHODS:
            raise _unsupported(archive, "uses an unusual compression, such as Deflate64")
        name = info.orig_filename
        if not info.flag_bits & _UTF8_NAME:
            name = tally.decoded(name.encode("cp437"))
        is_link = stat.S_ISLNK(info.external_attr >> 16)
        return Member(name, info.file_size, name.endswith(("/", "\\")), None if is_link else partial(zip_.open, info))

    with archive.file.open("rb") as stream:
        # ZipFile loads every entry before it tells their number, which the archive's last record also holds.
        end = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
        entries = end[zipfile._ECD_ENTRIES_TOTAL] if end else 0  # type: ignore[attr-defined]
        tally.foresee(entries)
        with zipfile.ZipFile(stream) as zip_:
            if len(zip_.infolist()) < entries:
                raise zipfile.BadZipFile("entries are missing from the index")
            yield map(member, zip_.infolist())


class _BoundedHeader(tarfile.TarInfo):
    """Refuse an oversized extended header, which tarfile would read into memory whatever size it claims."""

    def _proc_member(self, tar: tarfile.TarFile) -> Any:
        if self.type in _EXTENDED_HEADERS and self.size > 2**20:
            raise tarfile.ReadError("oversized header")
        return super()._proc_member(tar)  # type: ignore[misc]


@contextmanager
def _tar_index(archive: NamedFile, tally: Tally) -> Iterator[Iterator[Member]]:
    def members() -> Iterator[Member]:
        sizes: dict[str, int] = {}
        for info in tar:
            # A hard link is how tar stores a second copy of an earlier member.
            size = sizes.get(info.linkname) if info.islnk() else info.size if info.isfile() else None
            if size is not None:
                sizes[info.name] = size
            opener = None if size is None else partial(tar.extractfile, info)
            yield Member(tally.disk_name(info.name), size or 0, info.isdir(), opener)
        # tarfile takes a damaged or missing header for the end. The true end is zeros, and then the checksum.
        if stream.tell() != tar.offset + tarfile.BLOCKSIZE or not (rest := stream.read(2**24)) or rest.strip(b"\0"):
            raise tarfile.ReadError("no end marker")

    with tarfile.open(archive.file, encoding="utf-8", tarinfo=_BoundedHeader) as tar:
        stream: Any = tar.fileobj
        _count_small_members(stream, tally)
        yield members()


def _count_small_members(stream: IO[bytes], tally: Tally) -> None:
    """Count a tar's members against the limit while they are tiny, as it has no index and tarfile parses slowly."""
    resume, offset, entries = stream.tell(), 0, 0
    with suppress(ValueError):  # The end, or damage that tarfile will meet too.
        while offset < 2**20 + 4096 * entries:
            stream.seek(offset)
            header = stream.read(tarfile.BLOCKSIZE)
            blocks = math.ceil(abs(int(header[124:136].strip(b" \0"), 8)) / tarfile.BLOCKSIZE)
            offset += (1 + blocks) * tarfile.BLOCKSIZE
            entries += header[156:157] not in _EXTENDED_HEADERS
            tally.foresee(entries)
    stream.seek(resume)
