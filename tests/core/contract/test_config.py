import pytest
from pydantic import BaseModel, ValidationError

from acclimate.core.contract.checking import check_config, slow_on_cpu
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import method_summaries
from acclimate.core.errors import AcclimateError
from tests.samples import TINY_CONVNET, TINY_VIT


def test_the_method_names():
    hosts = ["dann", "cdan", "mdd", "cada", "transpar"]
    others = ["auto", "source-only", "utep", "dann+ups", "mcc", "sentry", "pacmac", "seebs", "seebs+"]
    assert set(method_summaries()) == {*hosts, *(f"{host}+utep" for host in hosts), *others}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("auto", "auto", "frozen")),
        ({"quality": "thorough"}, ("auto", "auto", "full")),
        ({"quality": "thorough", "depth": "frozen"}, ("auto", "auto", "frozen")),
        ({"student": "resnet18"}, ("auto", "auto", "full")),
        ({"recipe": "utep-paper", "depth": None}, ("utep", "resnet50.tv_in1k", "full")),
        ({"recipe": "seebs-paper"}, ("seebs+", "facebook/vit-mae-base", "full")),
        ({"recipe": "utep-paper", "method": "mdd", "backbone": "x", "depth": "frozen"}, ("mdd", "x", "frozen")),
    ],
)
def test_a_recipe_fills_in_only_what_is_left_out(given, expected):
    config = JobConfig(**given)
    assert (config.method, config.backbone, config.depth) == expected
    assert JobConfig.model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize(
    ("given", "rows"),
    [
        ({}, "paper"),
        ({"recipe": "utep-paper"}, "code"),
        ({"recipe": "utep-paper", "utep": {"nce": False}}, "code"),
        ({"recipe": "utep-paper", "utep": {"pseudo_label_rows": "paper"}}, "paper"),
    ],
)
def test_the_utep_papers_recipe_pseudo_labels_the_source_too_unless_told_otherwise(given, rows):
    config = JobConfig(**given)
    assert (config.utep.pseudo_label_rows, config.utep.nce) == (rows, given.get("utep", {}).get("nce", True))
    assert JobConfig.model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize(
    "given",
    [
        {"method": "magic"},
        {"recipe": ["utep-paper"]},
        {"utep": {"swi": False}},
        {"recipe": "utep-paper", "utep": "code"},
        {"utep": {"negative_threshold": 0.8}},
        {"seebs": {"selection": "low"}},
        {"images_per_pass": 1},
        {"step": None},
    ],
)
def test_wrong_values_are_refused(given):
    with pytest.raises(ValidationError):
        JobConfig(**given)


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({"method": "auto", "recipe": "utep-paper"}, "recipe_needs_method"),
        ({"method": "utep", "student": TINY_CONVNET}, "student_needs_auto"),
        ({"method": "pacmac", "backbone": TINY_CONVNET}, "needs_attention"),
        ({"recipe": "seebs-paper", "backbone": TINY_VIT}, "needs_decoder"),
        ({"recipe": "seebs-paper", "method": "dann", "backbone": "resnet18"}, "needs_decoder"),
        ({"backbone": TINY_VIT, "image_size": 36}, "image_size"),
    ],
)
def test_impossible_combinations_are_refused(hub, given, code):
    with pytest.raises(AcclimateError) as refusal:
        check_config(JobConfig(**given))
    assert refusal.value.code == code


def test_settings_that_release_0_1_0_stored_mean_quick():
    stored = JobConfig(backbone="facebook/dinov2-small").model_dump(
        exclude={"quality", "student", "site_level", "class_shares", "decoding", "learn_from_baseline", "whole_source"}
    )
    assert JobConfig(**stored).encoders == ["facebook/dinov2-small"]
    assert JobConfig(**stored).quality == "quick" != JobConfig().quality
    assert JobConfig(**stored).decoding.pages == "first" != JobConfig().decoding.pages


def test_only_a_trained_backbone_gets_the_warning_of_time():
    assert slow_on_cpu(JobConfig()) is None and slow_on_cpu(JobConfig(recipe="utep-paper", depth="frozen")) is None
    assert "hours" in slow_on_cpu(JobConfig(depth="top"))
    assert "days" in slow_on_cpu(JobConfig(recipe="utep-paper"))
    assert "each of its 1,200 steps" in slow_on_cpu(JobConfig(recipe="seebs-paper", steps=1200))


def test_every_setting_has_a_line_of_help():
    groups = [JobConfig(), *(value for _, value in JobConfig() if isinstance(value, BaseModel))]
    for group in groups:
        for name, value in group:
            assert isinstance(value, BaseModel) or type(group).model_fields[name].description
