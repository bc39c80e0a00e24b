"""Giving a result's model later images. They join it, and if they have drifted it is adapted again."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from acclimate.app.local.folder import Folder, image_set, link
from acclimate.app.local.running import train
from acclimate.app.local.terminal import progress_bar, say
from acclimate.core.contract.arrivals import Newcomer
from acclimate.core.contract.job import Job
from acclimate.core.contract.tables import job_labels
from acclimate.core.data.carrying import with_later
from acclimate.core.data.check import decoding_for
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.data.names import counted
from acclimate.core.inference.drift import WINDOW
from acclimate.core.learning.arrivals import history_of
from acclimate.core.learning.evidence import Evidence
from acclimate.core.pipeline.joining import join


def write_evidence(files: Folder, later: ImageSet, name: str, scratch: Path, out: Path, *, adapt: bool | None) -> None:
    """Write the model's evidence with the `later` images into `out`, by joining them or by adapting again.

    If `adapt` is None, it adapts again when the images have drifted, or when none is new. The first images are enough
    to show drift, so the others are not embedded twice.
    """
    evidence, time = files.teachable.evidence, datetime.now(UTC)
    decoding_for(evidence.facts.report.config.decoding, later.traits)
    known = {(path, sha256) for path, sha256, _ in files.target}
    new = sorted((each for each in later.images if (each.path, each.sha256) not in known), key=lambda e: e.sha256)
    names = list(files.evidence_names)
    for number, part in enumerate((new[:WINDOW], new[WINDOW:])):
        if part and not (number and (adapt or (adapt is None and evidence.has_drifted))):
            (folder := scratch / f"joined {number}").mkdir()
            with progress_bar("Labelling the later images") as on_progress:
                newcomers = [Newcomer(each, "upload", name, time) for each in part]
                join(evidence, newcomers, folder, lambda share: on_progress(round(100 * share), 100))
            for each in {*names} - {file.name for file in folder.iterdir()}:
                link(evidence.file(each), folder / each)
            evidence, names = Evidence(folder.joinpath), [file.name for file in folder.iterdir()]
    if adapt or (adapt is None and (evidence.has_drifted or not new)):
        say(f"{'The images have drifted. ' * evidence.has_drifted}The model is adapted again, on all of its images.")
        train(_job(files, evidence, later, new, scratch), out)
    else:
        say(f"{counted(len(new), 'image')} joined the model.")
        for each in names:
            link(evidence.file(each), out / each)


def _job(files: Folder, evidence: Evidence, later: ImageSet, new: Sequence[ImageRecord], scratch: Path) -> Job:
    """Build the job that adapts again. An earlier image that is lost is left out, unless its answer teaches."""
    record, answers, report = files.record, files.version.answers, evidence.facts.report
    taught = [each for each in files.target if each[1] in answers and answers[each[1]].teaches]
    places = files.located(scratch, [*record.source, *taught], files.target, at_hand=later.images)
    source = files.named(image_set(record.source, places))
    earlier = image_set([each for each in files.target if each[1] in places], places)
    if lost := len(files.target) - len(earlier.images):
        say(f"It goes on without {counted(lost, 'earlier image')} that can no longer be found.", "yellow")
    target = with_later(replace(earlier, skipped=later.skipped), new)
    history = history_of(evidence, {each.sha256 for each in target.images})
    unjoined = {each.sha256 for each in new} - evidence.rows([each.sha256 for each in new]).keys()
    history = replace(history, later={**history.later, **dict.fromkeys(unjoined, (len(history.arrivals), "upload"))})
    labels = job_labels(record.answers, source.classes)
    given = {each.path: labels[each.sha256] for each in target.images if each.sha256 in labels}
    return Job(source, target, report.config, given, history=history)
