"""A version goes live on evidence, and going back needs none."""

import pytest

from acclimate.core.errors import AcclimateError
from acclimate.tasks.jobs import cleanup
from acclimate.tasks.labelling import batches
from acclimate.tasks.models import drafts, live, models
from benchmarks.made_up import truth
from tests.app.commanding import run
from tests.tasks.living.desk import ADA, ON_BOTH


@ON_BOTH
def test_a_measurably_worse_version_needs_an_override_and_one_step_goes_back(desk):
    workspace, untaught = desk.workspace, desk.job.id
    desk.teach(20)
    taught = desk.save().id
    assert live.against_live(workspace, taught) is None
    live.go_live(workspace, desk.id, taught)

    unknown = live.against_live(workspace, untaught)
    assert (unknown.verdict, unknown.is_worse, unknown.newly_wrong) == ("uncertain", False, []) and unknown.open > 50
    desk.answer_batch("compare", job_id=untaught, other_id=taught, size=30)
    found = live.against_live(workspace, untaught)
    assert (found.verdict, found.open) == ("worse", unknown.open - 30)
    assert [each.is_worse for each in found.classes] == [True, True, False]
    assert len(found.newly_wrong) == sum(each.lost for each in found.classes) >= 28
    assert all(truth(each.path) == each.answer != each.label for each in found.newly_wrong)
    # The images on which they differ are no random sample, so they give no class its recall.
    assert sum(each.recall is not None for each in found.classes) <= 2

    with pytest.raises(AcclimateError, match="worse than the live one"):
        live.go_live(workspace, desk.id, untaught)
    assert desk.model().live_version == taught
    live.go_live(workspace, desk.id, untaught, override=True)
    assert (desk.model().live_version, desk.model().earlier_live_version) == (untaught, taught)
    with pytest.raises(AcclimateError, match="is live"):
        cleanup.delete_job(workspace, untaught)

    live.go_back(workspace, desk.id)
    assert (desk.model().live_version, desk.model().earlier_live_version) == (taught, None)
    with pytest.raises(AcclimateError, match="No earlier version"):
        live.go_back(workspace, desk.id)


def test_a_deleted_version_is_none_to_go_back_to(desk):
    desk.teach(1)
    for version_id in (desk.job.id, desk.save().id):
        live.go_live(desk.workspace, desk.id, version_id)
    cleanup.delete_job(desk.workspace, desk.job.id)
    assert desk.model().earlier_live_version is None


def test_the_command_names_a_model_and_a_versions_number(desk, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_HOME", str(desk.workspace.home))
    desk.teach(1)
    name, second = desk.model().name, desk.save()
    assert "No version is live" in run("live", name)
    assert "Version 1 is live" in run("live", desk.id, "1")
    assert "test images" in run("live", name, "2") and desk.model().live_version == second.id
    assert "Version 1 is live" in run("live", name, "--back")


def test_a_version_that_lacks_a_class_of_the_live_one_is_worse_on_it(desk):
    def truly(path):
        return "new" if truth(path) == "class 2" else truth(path)

    desk.teach(20)
    without = desk.save().id
    models.add_class(desk.workspace, desk.id, "new")
    draft = drafts.of_model(desk.workspace, desk.id).draft
    taught = [each for each in desk.images() if not draft.evidence.is_test[each.position]]
    batches.answer_question(desk.workspace, desk.id, {each.sha256: truly(each.path) for each in taught}, ADA)
    live.go_live(desk.workspace, desk.id, desk.save().id)
    batch = batches.deal(desk.workspace, desk.id, ADA, "measure", size=60)
    batches.answer(desk.workspace, batch.id, {e.image.sha256: truly(e.image.path) for e in batch.images}, ADA)
    found = live.against_live(desk.workspace, without)
    assert found.is_worse and (found.classes[-1].name, found.classes[-1].recall.value) == ("new", 0)
