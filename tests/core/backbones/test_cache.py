import torch

from core.backbones.cache import CLEAN, MASKED, FeatureCache
from core.backbones.checkpoints import load_backbone
from tests.samples import TINY_VIT


def test_features_are_kept_for_the_same_weights_and_size_only(quick_job, tmp_path):
    images, views = quick_job.target.images[:10], [CLEAN, MASKED]
    backbone = load_backbone(TINY_VIT, 32)
    FeatureCache(tmp_path, backbone).fill(images, views, lambda _: None)

    assert FeatureCache(tmp_path, load_backbone(TINY_VIT, 32)).missing(images, views) == []
    assert len(FeatureCache(tmp_path, load_backbone(TINY_VIT, 48)).missing(images, views)) == 10
    backbone.network.norm.bias.data[0] += 1
    assert len(FeatureCache(tmp_path, backbone).missing(images, views)) == 10


def test_a_feature_does_not_depend_on_the_rest_of_its_batch(quick_job, tmp_path):
    images, backbone = quick_job.target.images[:8], load_backbone(TINY_VIT, 32)
    together, alone = FeatureCache(tmp_path / "a", backbone), FeatureCache(tmp_path / "b", backbone)
    together.fill(images, [CLEAN, MASKED], lambda _: None)
    alone.fill(images[3:4], [CLEAN, MASKED], lambda _: None)
    for view in (CLEAN, MASKED):
        assert torch.allclose(together.read(images[3:4], view), alone.read(images[3:4], view), atol=1e-5)
