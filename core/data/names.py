"""Users' file and class names: tidying those that come in, and making safe those that go out."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

SPLIT = re.compile(
    r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval|holdout|pred|unlabell?ed)([ _-]?(set|data|images|\d+))?"
)
NO_CLASS = "(none of these)"
"""How a table says that an image is of none of the classes."""
UNLABELLED = re.compile(r"no[ _-]label|unlabell?ed")

# A dot before a digit begins a name such as ".22 calibre", which is not meant to be hidden.
_JUNK = re.compile(
    r"/(\.(?!\d)|(__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information|Thumbs\.db|desktop\.ini"
    r"|Icon\r|DICOMDIR|~\$[^/]*\.xls.)(/|$))",
    re.IGNORECASE,
)
# A database cannot hold NUL or half of a surrogate pair.
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_DRIVE = re.compile(r"^[A-Za-z]:\\")
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\u202a-\u202e\u2066-\u2069\ud800-\udfff]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)
_MEMBER_BYTES = 200


def clean_path(path: str) -> str:
    """Return `path` as NFC, relative and with `/`, with no `.` or `..` in it."""
    path = _UNSTORABLE.sub("\ufffd", unicodedata.normalize("NFC", path))
    parts = _DRIVE.sub("", path).replace("\\", "/").split("/")
    return "/".join([part for part in parts if part not in ("", ".", "..")])


def suffix(path: str) -> str:
    """Return the lower-case extension without its dot, or "" if there is none."""
    stem, _, extension = path.rpartition("/")[2].rpartition(".")
    return extension.strip().lower() if stem else ""


def stem(path: str) -> str:
    """Return the file's name without its extension."""
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def without_suffix(path: str) -> str:
    """Return the path without its extension, which an image shares with the files beside it that describe it."""
    folder, slash, _ = path.rpartition("/")
    return folder + slash + stem(path)


def is_junk(path: str) -> bool:
    """Say whether a clean path is, or lies in, something that an operating system or a tool left behind."""
    return _JUNK.search(f"/{path}") is not None


@lru_cache(maxsize=2**14)
def name_key(name: str) -> str:
    """Return a name without its case and outer spaces, for comparing names."""
    return unicodedata.normalize("NFC", _trimmed(name).casefold())


@lru_cache(maxsize=2**14)
def class_key(name: str) -> str:
    """Return `name_key`, less what typing or a spreadsheet adds to a class: full-width forms, a full stop, zeros."""
    key = " ".join(unicodedata.normalize("NFKC", name_key(name)).casefold().split())
    return re.sub(r"^(-?)0*(\d+)(\.0*)?$", r"\1\2", key.rstrip(".,;。 ") or key)


def _trimmed(name: str) -> str:
    # Pasted text brings no-break spaces, control characters and invisible marks, which nobody can see.
    return re.sub(r"[\u200b\ufeff\ufffe\uffff]", "", re.sub(r"[\x00-\x1f\x7f-\xa0\u202f]", " ", name)).strip()


def merge_spellings(names: Iterable[str], *, exact: bool = False) -> dict[str, str]:
    """Map each name to the commonest spelling among those with its `class_key`, or with `exact` to its own."""
    counts, groups, merged = Counter(names), defaultdict(list), {}
    for name in sorted(counts, key=lambda name: (counts[name], name == class_key(name), name), reverse=True):
        groups[_trimmed(name) if exact else class_key(name)].append(name)
    for key, (commonest, *others) in groups.items():
        for name in (commonest, *others):
            # In a set of letters, "A" and "a" are two classes, and neither is rare.
            is_letter = len(key) == 1 and key.isalpha() and 2 * counts[name] > counts[commonest]
            spelling = _trimmed(name if is_letter else commonest)
            merged[name] = spelling if exact else re.sub(r"^(-?\d+)\.0+$", r"\1", spelling)
    return merged


def quoted(names: Sequence[str] | Mapping[str, object], most: int = 5) -> str:
    """List the first few names for a message."""
    shown = ", ".join(f"'{name[:200]}'" for name in list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def member_name(name: str) -> str:
    """Return one class or file name as one path component that unpacks in place on any system.

    A name that has to change gains a short digest, so that two names do not become one.
    """
    safe = _UNPORTABLE.sub("_", name)
    if safe == name and 0 < len(safe.encode()) <= _MEMBER_BYTES and not _DEVICE.match(safe):
        return name
    stem, extension = re.findall(r"(?s)(.*?)(\.[A-Za-z0-9]{1,8})?$", safe)[0]
    stem = f"_{stem}" if _DEVICE.match(stem) else stem
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{stem.encode()[: _MEMBER_BYTES - 20].decode(errors='ignore')}-{digest}{extension}"
