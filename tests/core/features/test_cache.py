import pytest
import torch

from acclimate.core.data.images.decoding import Decoding
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.features.cache import CLEAN, MASKED, FeatureCache
from acclimate.tasks.errors import explain
from tests.samples import TINY_VIT


def test_features_are_kept_for_the_same_weights_size_and_decoding_only(quick_job, tmp_path):
    images, views = quick_job.target.images[:10], [CLEAN, MASKED]
    encoder = load_encoder(TINY_VIT, 32)
    list(FeatureCache(tmp_path, encoder).fill(images, views))

    assert FeatureCache(tmp_path, load_encoder(TINY_VIT, 32)).missing(images, views) == []
    assert len(FeatureCache(tmp_path, load_encoder(TINY_VIT, 48)).missing(images, views)) == 10
    assert len(FeatureCache(tmp_path, encoder, Decoding(bands=4)).missing(images, views)) == 10
    encoder.network.norm.bias.data[0] += 1
    assert len(FeatureCache(tmp_path, encoder).missing(images, views)) == 10


def test_a_feature_does_not_depend_on_the_rest_of_its_batch(quick_job, tmp_path):
    images, encoder = quick_job.target.images[:8], load_encoder(TINY_VIT, 32)
    together, alone = FeatureCache(tmp_path / "a", encoder), FeatureCache(tmp_path / "b", encoder)
    list(together.fill(images, [CLEAN, MASKED]))
    list(alone.fill(images[3:4], [CLEAN, MASKED]))
    for view in (CLEAN, MASKED):
        assert torch.allclose(together.read(images[3:4], view), alone.read(images[3:4], view), atol=1e-5)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-600] + bytes(512) + content[-88:],
        lambda content: content[: len(content) // 2],
        lambda content: content[:8] + b"?" + content[9:],
        lambda content: content.replace(b'"hashes"', b'"hashez"'),
        lambda content: content[:-256] + bytes(256),
        lambda content: b"",
    ],
    ids=["changed", "cut", "header", "name", "hashes", "empty"],
)
def test_a_damaged_shard_alone_is_made_again(quick_job, tmp_path, damage):
    images, encoder = quick_job.target.images[:24], load_encoder(TINY_VIT, 32)
    cache = FeatureCache(tmp_path, encoder)
    list(cache.fill(images, [CLEAN]))
    expected, (file, *others) = cache.read(images, CLEAN), tmp_path.rglob("*.shard")
    file.write_bytes(damage(file.read_bytes()))

    cache = FeatureCache(tmp_path, encoder)
    assert (len(cache.missing(images, [CLEAN])), len(others)) == (8, 2)
    list(cache.fill(images, [CLEAN]))
    assert torch.equal(cache.read(images, CLEAN), expected)


@pytest.mark.parametrize("fits", [3, 0])
def test_the_batch_shrinks_until_it_fits_or_the_settings_are_named(quick_job, tmp_path, monkeypatch, fits):
    images, encoder, tried = quick_job.target.images[:11], load_encoder(TINY_VIT, 32), []
    roomy, tight = FeatureCache(tmp_path / "a", encoder), FeatureCache(tmp_path / "b", encoder, seconds_per_image=0.01)
    list(roomy.fill(images, [CLEAN]))

    def allocate(_, inputs):
        tried.append(len(inputs[0]))
        if tried[-1] > fits:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    encoder.register_forward_pre_hook(allocate)
    if fits:
        list(tight.fill(images, [CLEAN]))
        assert tried == [8, 4, 2, 2, 2, 2, 2, 1]
        torch.testing.assert_close(tight.read(images, CLEAN), roomy.read(images, CLEAN))
    else:
        with pytest.raises(torch.OutOfMemoryError) as failure:
            list(tight.fill(images, [CLEAN]))
        assert "image_size" in explain(failure.value).message and "images_per_pass" in explain(failure.value).message
