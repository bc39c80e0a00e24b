"""A version's bundle, and its target under its labels and today's answers.

Each returns an archive's bytes as they are written. A refusal comes at once, and not with the first bytes.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from acclimate.core.data.imageset import ImageSet
from acclimate.core.errors import AcclimateError
from acclimate.core.report import bundle
from acclimate.core.report.labelled import Labelled, Tool, annotations, labelled, reliable, sorted_members
from acclimate.core.report.zipping import Members, zipped
from acclimate.tasks.datasets import datasets
from acclimate.tasks.downloads import conversions
from acclimate.tasks.downloads.files import MODEL, result_file
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import drafts
from acclimate.tasks.store.workspace import Workspace


def bundle_zip(workspace: Workspace, version_id: str) -> Iterator[bytes]:
    job, version = jobs.get(workspace, version_id), drafts.of_version(workspace, version_id).saved
    offered = {
        each.file: each.result for each in conversions.browse(workspace, version_id) if each.file and each.result
    }
    stored = {name: result_file(workspace, version_id, name) for name in (MODEL, "report.html")}
    stored |= {name: conversions.file(workspace, version_id, name) for name in offered}
    origin = bundle.Origin(job.model_name, job.source_name, job.target_name, (job.finished_at or job.created_at).date())
    return zipped(bundle.members(origin, version, stored, offered))


def annotations_zip(workspace: Workspace, version_id: str, tool: Tool) -> Iterator[bytes]:
    (images, classes), decoding = target_of(workspace, version_id), jobs.get(workspace, version_id).config.decoding
    members = annotations(tool, images, classes, decoding, lambda file: workspace.storage.fetch(file.name))
    return zipped(_fetched(workspace, members))


def sorted_zip(
    workspace: Workspace, version_id: str, min_reliability: float = 0, *, with_unknown: bool = False
) -> Iterator[bytes]:
    images = reliable(target_of(workspace, version_id)[0], min_reliability, with_unknown=with_unknown)
    return zipped(_fetched(workspace, sorted_members(images)))


def as_source(workspace: Workspace, version_id: str, name: str, min_reliability: float = 0) -> datasets.DatasetView:
    images = ImageSet(tuple(reliable(target_of(workspace, version_id)[0], min_reliability)))
    if len(images.classes) < 2:
        raise AcclimateError(
            "too_few_classes", "A source needs at least two classes, and these images have one. Lower the reliability."
        )
    with workspace.transaction() as session:
        dataset_id = datasets.add_stored(session, images, name, "source", jobs.version(session, version_id))
        jobs.version(session, version_id)  # while it exists, so does its target
    return datasets.get(workspace, dataset_id)


def target_of(workspace: Workspace, version_id: str) -> tuple[Iterable[Labelled], list[str]]:
    """Return the labelled images and the classes. With an object store, an image's file has yet to be fetched."""
    frozen = drafts.of_version(workspace, version_id)
    return labelled(frozen.saved, workspace.storage.place, frozen.answered_labels), frozen.saved.names


def _fetched(workspace: Workspace, members: Members) -> Members:
    """Fetch each stored file among `members` as it is reached. The name of such a file is its hash."""
    for name, each in members:
        yield name, workspace.storage.fetch(each.name, f"'{name}'") if isinstance(each, Path) else each
