from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.labelling import learning
from acclimate.tasks.results.publishing import publish
from acclimate.tasks.store.records import JobRow


def test_a_child_that_ends_while_its_lineage_is_read_is_the_model(workspace, done, result_folder, monkeypatch):
    with workspace.transaction() as session:
        child = learning.add_learner(session, session.get_one(JobRow, done), {"red/0.png": "red"}, None)

    def end_first(*arguments):
        monkeypatch.undo()
        publish(lifecycle.claim(workspace, child), result_folder)
        return jobs.get(*arguments)

    monkeypatch.setattr(jobs, "get", end_first)
    lineage = learning.lineage(workspace, done)
    assert (lineage.model.id, lineage.update, lineage.learnt) == (child, None, 1)
