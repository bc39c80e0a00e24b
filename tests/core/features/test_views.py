from dataclasses import replace

import pytest
import torch
from pytest import approx

from acclimate.core.contract.config import JobConfig
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.encoders.mae import reconstruction_loss
from acclimate.core.encoders.masks import attention_masks, committee_masks
from acclimate.core.encoders.transformers_format import load_decoder
from acclimate.core.features.augmentation import harsh_operations, training_augmentation
from acclimate.core.features.cache import PERTURBED, FeatureCache
from acclimate.core.features.views import CachedViews
from acclimate.core.training.recipes import recipe_for
from benchmarks.training import views_of
from tests.samples import QUICK, TINY_VIT


def pixels(count):
    torch.manual_seed(0)
    return torch.randint(256, (count, 3, 32, 32), dtype=torch.uint8)


@pytest.mark.parametrize(("size", "least"), [(448, 0.08), (224, 0.08), (112, 0.32)])
def test_the_papers_smallest_crop_keeps_its_pixels_in_a_smaller_image(size, least):
    torch.manual_seed(0)
    ramp = torch.linspace(0, 255, size).expand(size, size)
    crops = training_augmentation("crop")(torch.stack([ramp, ramp.T]).byte().expand(150, -1, -1, -1)).flatten(2)
    areas = ((crops.amax(2) - crops.amin(2)) / 255).prod(1)
    assert least - 0.02 < areas.min() < least + 0.04


def test_the_committee_interleaves_the_top_98_patches():
    scores = torch.randperm(197).double().expand(1, 3, -1) / 10
    ranked = scores[0, 0, 1:].argsort(descending=True).tolist()
    assert committee_masks(scores, prefix=1)[0].tolist() == [ranked[0:98:2], ranked[1:98:2]]


def test_non_attention_is_not_attention_reversed():
    scores = torch.tensor([[[0.0, 9, 0, 0, 1], [0, -9, 0, 0, -1]]])
    assert attention_masks(scores, prefix=1).tolist() == [[[0], [0]]]


def test_a_dropped_patch_changes_nothing(hub):
    encoder, image, kept = load_encoder(TINY_VIT, 32), pixels(1), torch.tensor([[[1, 2], [0, 2]]])
    changed = image.clone()
    changed[..., :8, :8] = 0
    assert (encoder.masked(image, kept) == encoder.masked(changed, kept)).all(2).tolist() == [[True, False]]


def test_the_mae_loss_is_that_of_transformers(mae):
    folder, reference = mae
    encoder, images = load_encoder(folder, 32), pixels(3)
    decoder = load_decoder(folder, encoder)
    torch.manual_seed(1)
    ours = reconstruction_loss(encoder, decoder, images)
    torch.manual_seed(1)
    assert ours.item() == approx(reference(encoder.normalise(images), noise=torch.rand(3, 16)).loss.item(), rel=1e-5)


def test_the_decoder_follows_the_image_size(mae):
    encoder = load_encoder(mae[0], 16)
    assert reconstruction_loss(encoder, load_decoder(mae[0], encoder), pixels(2)[..., :16, :16]) > 0


def test_drop_path_acts_after_the_mae_stage_only(quick_job, mae, tmp_path):
    config = JobConfig(recipe="seebs-paper", backbone=mae[0], image_size=32)
    recipe, views = recipe_for(config, "self-training"), views_of(replace(quick_job, config=config), tmp_path)
    for stage, steady in ((recipe.for_mae(), True), (recipe, False)):
        stage.views(views)
        assert torch.equal(views.clean(torch.arange(40)), views.clean(torch.arange(40))) == steady


def test_stored_views_equal_live_ones(quick_job, rows, tmp_path):
    configs = (JobConfig(**QUICK, depth=depth, mixed_precision=False) for depth in ("frozen", "full"))
    stored, live = (views_of(replace(quick_job, config=config), tmp_path).eval() for config in configs)
    target = len(rows.source) + torch.arange(5)
    torch.testing.assert_close(stored.clean(target), live.clean(target))
    torch.testing.assert_close(stored.masked(target), live.masked(target))
    assert not list(tmp_path.rglob(f"{PERTURBED}*")), "only a method that reads them pays for them"


def test_stored_perturbations_depend_on_the_image_alone(rows, tmp_path):
    encoder, stored = load_encoder(TINY_VIT, 32), []
    for images in (rows.target[:3], rows.target[2:4]):
        cache = FeatureCache(tmp_path / str(len(stored)), encoder)
        state = torch.manual_seed(len(stored)).get_state()
        list(cache.fill(images, [PERTURBED]))
        assert torch.equal(torch.get_rng_state(), state)
        stored.append(cache.read([rows.target[2]], PERTURBED)[0])
    torch.testing.assert_close(*stored)
    assert len(stored[0].unique(dim=0)) == 3


@pytest.mark.parametrize("level", [2 / 30, 4 / 30])
def test_rand_augment_keeps_an_images_shape_and_type(level):
    for operation in harsh_operations(level):
        changed = operation(pixels(1)[0])
        assert changed.shape == (3, 32, 32) and changed.dtype == torch.uint8


def test_rand_augments_magnitude_2_dims_to_22_percent():
    grey = torch.full((3, 32, 32), 200, dtype=torch.uint8)
    assert 44 in [operation(grey).max() for operation in harsh_operations(2 / 30)]


def test_dropout_does_not_give_the_domain_away():
    torch.manual_seed(0)
    source, target = CachedViews(torch.ones(200, 100), 1, source_rows=100).augmented(torch.arange(200)).split(100)
    assert [(domain == 0).float().mean().item() for domain in (source, target)] == approx([0.2, 0.2], abs=0.02)
