"""Checking and comparing versions on their test images."""

import pytest

from acclimate.tasks.errors import Conflict
from acclimate.tasks.labelling import answering, batches
from acclimate.tasks.models import drafts, measurements, models, predictions, versions
from tests.tasks.living.desk import ADA, BOB, wrong


def test_a_check_proves_a_frozen_version_and_later_answers_show_on_it(workspace, desk):
    desk.teach(20)
    with pytest.raises(Conflict, match="Start one"):
        batches.deal(workspace, desk.id, ADA, "check")
    models.set_goal(workspace, desk.id, (0.1, None, None))
    assert desk.model().rule.state == "unchecked"
    frozen = desk.version(versions.start_check(workspace, desk.id))
    assert (frozen.rule.state, frozen.rule.error) == ("checking", 0.1) and all(
        e.accept == e.answered for e in desk.images()
    )
    desk.teach(1, BOB)
    tested = desk.answer_batch("check", size=80)
    model = desk.model()
    assert (model.check.state, model.rule.state, model.goal.error) == ("proved", "unchecked", 0.1)

    ruled = desk.version(versions.with_goal(workspace, frozen.id, (0.1, None, None)))
    assert (ruled.rule, ruled.guarantee_holds, ruled.contradicted, ruled.origin) == (model.check, True, 0, "rule")
    pairs = zip(desk.images(ruled.id), desk.images(frozen.id), strict=True)
    assert all(after.label == before.label for after, before in pairs if not after.answered)
    assert desk.save().rule.state == "unchecked"
    for image in tested[:30]:
        answering.choose(workspace, desk.id, image.position, wrong(image.path), ADA)
    now = desk.version(ruled.id)
    assert (now.rule, now.guarantee_holds, now.contradicted) == (ruled.rule, False, 30)
    assert predictions.contradictions(predictions.of_version(workspace, ruled.id)).total == 30


def test_looking_at_a_rule_spends_a_try_once_test_images_have_answers(workspace, desk):
    def tries():
        return len(drafts.of_model(workspace, desk.id).model.tries)

    desk.teach(12)
    taught = desk.save().id
    assert versions.find_rule(workspace, taught, (0.2, None, None)).threshold is None and tries() == 0
    desk.answer_batch("measure", size=60)
    accepted = [versions.find_rule(workspace, taught, (error, None, None)).accepted for error in (0.02, 0.1, 0.2, 0.3)]
    assert accepted == sorted(accepted) and accepted[0] == 0 < accepted[-1] and tries() == 1
    versions.find_rule(workspace, taught, (None, 0.7, "class 0"))
    assert tries() == 2 and desk.model().goal is None


def test_two_versions_are_compared_on_the_test_images_that_they_label_differently(workspace, desk):
    desk.teach(12)
    taught = desk.save().id
    assert measurements.contrast(workspace, desk.job.id, taught).better_id is None
    asked = desk.answer_batch("compare", job_id=desk.job.id, other_id=taught)
    pairs = predictions.disagreements(*(predictions.of_version(workspace, e) for e in (desk.job.id, taught)), limit=999)
    assert {each.position for each in asked} <= {ours.position for ours, _ in pairs.items} and pairs.shared == 450
    contrast = measurements.contrast(workspace, desk.job.id, taught)
    assert (contrast.better_id, contrast.answered, desk.model().progress.taught) == (taught, 20, 12)
