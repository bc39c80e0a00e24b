"""Running the commands in this process, as a user who knows each image's class from its folder."""

import csv
from pathlib import Path

from typer.testing import CliRunner

from acclimate.app.commands.cli import cli


def run(*arguments, code=0):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.stdout


def truths(paths):
    return {path: path.split("/")[0] for path in paths}


def rows(file):
    with Path(file).open(newline="", encoding="utf-8") as lines:
        return list(csv.DictReader(lines))


def write_labels(file, labels):
    with Path(file).open("w", newline="", encoding="utf-8") as lines:
        csv.writer(lines).writerows([("path", "label"), *labels.items()])
    return file


def fill_in(file):
    """Answer the table that `ask` wrote, and return its labels."""
    write_labels(file, labels := truths(row["path"] for row in rows(file)))
    return labels
