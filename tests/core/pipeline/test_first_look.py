"""A first look gives labels and questions early, and changes nothing of the finished model."""

from dataclasses import replace

import numpy as np
import pytest

from acclimate.core.contract.classes import named_source
from acclimate.core.contract.config import JobConfig
from acclimate.core.learning import assessing, questions, teaching
from acclimate.core.learning.draft import learn
from acclimate.core.pipeline import first_look
from acclimate.core.pipeline.job import run_job
from tests.core.jobs import accuracy, answers_for, untaught
from tests.samples import share_traces


def test_it_is_taught_like_any_draft_and_leaves_the_job_as_it_was(varied_job, varied, tmp_path):
    cache, events = share_traces(tmp_path / "cache"), []
    for name in ("first", "whole"):
        (tmp_path / name).mkdir()
    first_look.take_first_look(varied_job, tmp_path / "first", cache, events.append)
    early, answers = untaught(tmp_path / "first"), []
    assert {each.fraction for each in events} == {0}
    assert len(early.evidence) == first_look.TARGET_IMAGES < len(varied.evidence) and accuracy(early) > 0.8
    assert assessing.report(early).estimated_accuracy is None and teaching.next_step(early, [])[0] == "teach"
    for _ in range(10):
        answers += answers_for(early, questions.ask(early))
        early = learn(early.evidence, early.classes, answers)

    run_job(varied_job, tmp_path / "whole", cache, lambda _: None)
    ours, theirs = (learn(each.evidence, each.classes, answers) for each in (untaught(tmp_path / "whole"), varied))
    assert len(ours.answered.rows) == 10 and ours.head.key == theirs.head.key
    np.testing.assert_allclose(ours.scores(slice(None)), theirs.scores(slice(None)), atol=0.02)


def test_a_model_with_no_source_gets_its_first_questions_too(varied_job, feature_cache, tmp_path):
    job = replace(varied_job, source=named_source(["a", "b"]))
    first_look.take_first_look(job, tmp_path, feature_cache, lambda _: None)
    assert len(questions.ask(untaught(tmp_path), 5)) == 5


@pytest.mark.parametrize(
    ("settings", "is_wanted"), [({}, True), ({"quality": "quick"}, False), ({"method": "utep"}, False)]
)
def test_only_a_long_default_job_takes_one(varied_job, settings, is_wanted):
    assert first_look.is_worth_it(replace(varied_job, config=JobConfig(**settings))) == is_wanted
