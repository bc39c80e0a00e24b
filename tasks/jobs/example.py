"""The job behind the button that runs the example."""

from acclimate.core.data.example import write_example
from acclimate.tasks.datasets import ingest
from acclimate.tasks.jobs.jobs import JobView, submit
from acclimate.tasks.store.workspace import Workspace


def submit_example(workspace: Workspace) -> JobView:
    with workspace.scratch_folder() as folder:
        source_folder, target_folder = write_example(folder)
        source = ingest.add_folder(workspace, source_folder, "Catalogue drawings", "source")
        target = ingest.add_folder(workspace, target_folder, "Belt camera", "target")
    return submit(workspace, source.id, target.id, name="Example: machine parts")
