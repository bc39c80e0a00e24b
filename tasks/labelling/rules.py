"""A job's accept rule: what it would be for an error that the user can bear, and the child job that has it."""

from functools import lru_cache

import numpy as np

from acclimate.core.contract.goals import Rule
from acclimate.core.contract.result import CHILD_INPUTS, RULE_FILE
from acclimate.core.trust.accepting import RuleFinder
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answers, measurements
from acclimate.tasks.results.predictions import Predictions
from acclimate.tasks.store import holdings
from acclimate.tasks.store.workspace import Workspace


def finder(workspace: Workspace, job_id: str) -> RuleFinder:
    return _finder(workspace, job_id, measurements.state_of_answers(workspace, job_id))


def choose(
    workspace: Workspace, job_id: str, error: float, class_name: str | None, started_by: str | None = None
) -> jobs.JobView:
    rule: Rule = finder(workspace, job_id).rule(error, class_name)
    with workspace.scratch_folder() as folder:
        (folder / RULE_FILE).write_text(rule.model_dump_json(), encoding="utf-8")
        stored = holdings.store_named(workspace, job_id, {RULE_FILE: folder / RULE_FILE})
    with workspace.transaction() as session:
        parent = jobs.succeeded(session, job_id)
        needed = {
            name: parent.files[name] for name in parent.files.keys() & {*CHILD_INPUTS, "model.onnx", "report.json"}
        }
        changes = {"settle_answers": parent.settle_answers, "started_by": started_by}
        child_id = jobs.add_child(session, parent, "rule", needed | stored, **changes)
    return jobs.announce(workspace, child_id)


@lru_cache(maxsize=8)
def _finder(workspace: Workspace, job_id: str, _state_of_answers: object) -> RuleFinder:
    predictions = Predictions(workspace, job_id)
    with workspace.transaction() as session:
        classes = answers.classes_of(session, predictions.job)
    unseen = np.flatnonzero(~predictions.answered)
    labels, scores = predictions["label"][unseen], predictions["served_reliability"][unseen]
    drawn = {
        int(unseen.searchsorted(each.position)): each.truth for each in measurements.sample(workspace, predictions)
    }
    served = [] if np.isnan(scores).any() else scores.tolist()
    return RuleFinder(classes, [predictions.names[label] for label in labels.tolist()], served, drawn)
