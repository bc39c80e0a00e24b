"""A result's folder of release 0.1.0 or 0.2.0. It stays as it is, and its evidence is made in the cache."""

import csv
import json
import weakref
import zipfile
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from acclimate.app.local.folder import STATE, Folder, Image, Record, image_set, link
from acclimate.app.local.scratch import scratch_folder
from acclimate.core.contract.answers import Answer
from acclimate.core.contract.job import Labels
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.evidence import FACTS_FILE, Evidence

JOB_FILE = "job.json"


class _Job(BaseModel):
    places: list[Path]
    encoding: str | None
    source: list[Image]
    target: list[Image]
    target_labels: Labels
    answers: Labels
    eval_labels: Labels


class OldFolder(Folder):
    @cached_property
    def record(self) -> Record:
        job, hashes = self._job, {path: sha256 for path, sha256, _ in self.target}
        scored = datetime.fromtimestamp(self.file(JOB_FILE).stat().st_mtime, UTC)
        taught, training = scored + timedelta(microseconds=1), {**job.target_labels, **job.answers}
        answers = [Answer(hashes[path], label, "scoring", scored) for path, label in job.eval_labels.items()]
        answers += [Answer(hashes[path], label, "table", taught) for path, label in training.items()]
        return Record(places=job.places, encoding=job.encoding, source=job.source, answers=answers)

    @cached_property
    def version(self) -> Draft:
        return self._upgraded(with_features=False)

    @cached_property
    def teachable(self) -> Draft:
        return self._upgraded(with_features=True)

    @property
    def evidence_names(self) -> list[str]:
        return [file.name for file in self.teachable.evidence.file(FACTS_FILE).parent.iterdir()]

    @property
    def target(self) -> list[Image]:
        return self._job.target

    def share_evidence(self, state: Path) -> dict[str, str]:
        from acclimate.core.releases.results import REPORT_FILE, STORED_FILE

        for name in set(self.evidence_names) - {REPORT_FILE, STORED_FILE}:
            link(self.teachable.evidence.file(name), state / name)
        return {}

    @cached_property
    def _job(self) -> _Job:
        if not (self.path / STATE).exists():
            raise AcclimateError(
                "no_state", f"{self.path} has no {STATE}, which release 0.1.0 did not write. Run its job again."
            )
        return _Job.model_validate_json(self.file(JOB_FILE).read_bytes())

    def _upgraded(self, *, with_features: bool) -> Draft:
        from acclimate.core.releases.results import old_version, upgrade

        source, target, stack = self._job.source, self.target, ExitStack()
        weakref.finalize(self, stack.close)
        out = stack.enter_context(scratch_folder())
        try:
            upgrade(self.file, image_set(source), image_set(target), out, with_features=with_features)
        except AcclimateError as error:
            if error.code != "images_needed":
                raise
            with scratch_folder() as scratch:
                found = self.find(scratch, source, target)
                upgrade(self.file, found[0], found[1], out, with_features=with_features)
        return old_version(Evidence(out.joinpath), self.record.answers)

    def _is_whole(self, file: Path) -> bool:
        """Return whether a file seems complete. Old results have no hashes, so it is parsed according to its kind."""
        if file.suffix == ".onnx":
            from acclimate.core.inference.model import Model

            try:
                return bool(Model(file).classes)
            except AcclimateError:
                return False
        if file.suffix == ".npz":
            return zipfile.is_zipfile(file)
        with file.open(encoding="utf-8", newline="") as text:
            if file.suffix == ".json":
                return json.load(text) is not None
            if file.suffix == ".html":
                return text.read().rstrip().endswith("</html>")
            rows = (
                sum(1 for _ in csv.reader(text)) - 1 if file.suffix == ".csv" else sum(1 for _ in map(json.loads, text))
            )
            return not (self.path / STATE).exists() or rows == len(self.target)
