"""What a column's header says about it. The patterns match a header's `word`."""

import re
import unicodedata

# These two are in order of preference.
PATHS = (
    "path", "filepath", "imagepath", "filename", "file", "imagename", "image", "img", "photo", "picture",
    "imageid", "id",
)  # fmt: skip
LABELS = ("label", "class", "classname", "category", "labels", "choice")

CLASS = re.compile(r".*(label|class|categor|choice|truth).*|target|dx|diagnosis|tags?|actual|gt|y?true|answer")
PREDICTION = re.compile(r".*(predict|suggest|guess).*|y?preds?(label|class|name).*|.*preds?|yhat|top1|model.+|output")
TRUTH = re.compile(r".*(truth|true|actual|expected|correct).*|gt.*")
FOLDER = re.compile(r".*(folder|directory|relativepath).*|(sub)?dir")
ROW_NUMBER = re.compile(r"|unnamed.*|row.*|line|index|no|nr|n")
ASIDE = re.compile(
    r".*(annotat|labell?er|author|user|review|site|camera|device|date|time|source|batch|split|fold|note|comment"
    r"|confidence|score|prob|licen[cs]e|version|width|height|status).*|.*by|purpose|draw"
)
"""Matches a column that tells how an image was taken or labelled, and is hardly the class beside a named one."""


def word(cell: str) -> str:
    """Return a header without its case, spaces and punctuation."""
    return re.sub(r"[\s_\-#*:.\ufeff]", "", unicodedata.normalize("NFKC", cell)).casefold()


def is_header_word(cell: str) -> bool:
    return word(cell) in PATHS + LABELS
