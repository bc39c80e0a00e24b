"""A result's folder as a release writes it. `python -m tests.releases.folders` stores this one's; never replace one."""

import os
import tarfile
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import acclimate
from tests.app.commanding import truths
from tests.samples import QUICK, write_domain, write_transformer

FOLDERS = Path(__file__).with_name("results")


def write_result():
    """Write `result`, which has later images, a renamed class, 6 answers that teach and a proved goal."""
    write_transformer(Path("weights"))
    for seed, (name, count) in enumerate({"studio": 8, "field": 30, "new": 2}.items()):
        write_domain(Path(name), count, seed, haze=25 * bool(seed), noise=2)
    result = acclimate.adapt("studio", "field", "first", **QUICK | {"backbone": "weights", "steps": 150})
    answers, tests = truths(result.ask(6)), truths(result.ask(30, "measure"))
    result = result.learn("taught", target_labels=answers, eval_labels=tests).adapt_to("new", "later", adapt=False)
    result = result.learn("renamed", rename_classes={"red": "scarlet"}).accept("result", 0.4)
    assert result.report.rule.is_guaranteed


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["ACCLIMATE_HOME"] = folder
        write_result()
        with tarfile.open(FOLDERS / f"{version('acclimate')}.tar.xz", "x:xz") as archive:
            for name in ("result", "field"):
                archive.add(name)


if __name__ == "__main__":
    main()
