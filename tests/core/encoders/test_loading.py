import json
from pathlib import Path

import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from timm.models.vision_transformer import VisionTransformer

from acclimate.core.contract.encoders import ACTIVATIONS, has_attention, shown_name
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.encoders.siglip import TextTower
from acclimate.core.encoders.transformers_format import load_decoder
from acclimate.core.errors import AcclimateError
from tests.samples import TINY_CONVNET, TINY_VIT, write_convnet, write_siglip, write_transformer
from tests.shards import shard


def pixels(size):
    return torch.randint(0, 256, (2, 3, size, size), generator=torch.Generator().manual_seed(0))


def hub_folder(repository, revision="main", commit="1" * 40):
    """The place in the hub's download cache from which `repository` loads with no network."""
    cached = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
    (cached / "refs").mkdir(parents=True, exist_ok=True)
    (cached / "refs" / revision).write_text(commit)
    return cached / "snapshots" / commit


def write_variant(folder, kind, **settings):
    """Save the tiny checkpoint of `kind` with other settings, and return it as transformers runs it."""
    model = write_transformer(folder, kind)
    model.config.update(settings)
    torch.manual_seed(0)
    model = type(model)(model.config).eval()
    model.save_pretrained(folder)
    return model


def fingerprint(name):
    return load_encoder(str(name), 32).fingerprint()


@pytest.mark.parametrize(("kind", "size"), [("vit", 32), ("mae", 32), ("dinov2", 32), ("dinov2", 24), ("vit", 48)])
def test_a_transformers_checkpoint_gives_its_own_embedding(tmp_path, kind, size):
    model = write_transformer(tmp_path, kind)
    model.config.mask_ratio = 0.0
    encoder = load_encoder(str(tmp_path), size)
    options = {"interpolate_pos_encoding": True} if size != 32 else {}
    tokens = model.base_model(encoder.normalise(pixels(size)), **options).last_hidden_state
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)
    assert torch.allclose(encoder(pixels(size)), expected, atol=1e-4)


@pytest.mark.parametrize("size", [32, 48])
def test_siglip_embeds_images_as_transformers_does(tmp_path, size):
    model, encoder = write_siglip(tmp_path), load_encoder(str(tmp_path), size)
    expected = model.vision_model(encoder.normalise(pixels(size)), interpolate_pos_encoding=size != 32).pooler_output
    assert torch.allclose(encoder(pixels(size)), expected, atol=1e-4)


def test_siglip_embeds_texts_as_transformers_does(tmp_path):
    model = write_siglip(tmp_path)
    expected = model.text_model(torch.tensor([[4, 10, 5] + [0] * 9, [8] * 12])).pooler_output
    assert torch.allclose(TextTower(str(tmp_path))(["A Red photo", "blue " * 30]), expected, atol=1e-4)


def test_a_timm_folder_gives_its_pooled_features(tmp_path):
    model = write_convnet(tmp_path)
    encoder = load_encoder(str(tmp_path), 32)
    expected = model.forward_head(model.forward_features(encoder.normalise(pixels(32))), pre_logits=True)
    assert torch.allclose(encoder(pixels(32)), expected)


@pytest.mark.parametrize(("write", "lost"), [(write_transformer, "layernorm_after.bias"), (write_convnet, "bn1.bias")])
def test_a_checkpoint_that_lacks_a_weight_is_an_error(tmp_path, write, lost):
    write(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights[next(key for key in weights if key.endswith(lost))]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(AcclimateError, match="does not load fully"):
        load_encoder(str(tmp_path), 32)


@pytest.mark.parametrize(
    ("name", "cause"), [("resnet19", "no model named"), ("nobody/nothing", "Could not get"), ("./none", "config.json")]
)
def test_an_unknown_backbone_is_named(name, cause):
    with pytest.raises(AcclimateError, match=cause):
        load_encoder(name, 32)


def test_another_kind_of_checkpoint_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(AcclimateError, match="'bert' checkpoint"):
        has_attention(str(tmp_path))


def test_every_name_that_promises_attention_maps_is_a_transformer_with_a_class_token():
    promised = [name for name in timm.list_models() if has_attention(name)]
    assert "vit_small_patch14_dinov2" in promised
    for name in promised:
        with torch.device("meta"):
            network = timm.create_model(name, depth=1)
        assert isinstance(network, VisionTransformer), name
        assert network.cls_token is not None, name
        assert hasattr(network.blocks[-1], "attn"), name
        assert hasattr(network.blocks[-1].attn, "q_norm"), name
        assert isinstance(network.patch_embed.patch_size, tuple), name


@pytest.mark.parametrize("prefix", ["", "timm/", "hf-hub:timm/"])
def test_a_tag_does_not_change_whether_a_timm_model_has_attention_maps(prefix):
    assert has_attention(f"{prefix}vit_small_patch14_dinov2.lvd142m")
    for name in timm.list_pretrained():
        assert has_attention(prefix + name) == has_attention(name.partition(".")[0]), name


@pytest.mark.parametrize("prefix", ["hf-hub:", "hf_hub:"])
@pytest.mark.parametrize("name", [TINY_VIT, TINY_CONVNET])
def test_timms_spelling_of_a_repository_is_that_repository(hub, prefix, name):
    assert fingerprint(prefix + name) == fingerprint(name)
    assert shown_name(prefix + name) == prefix + name


def test_every_spelling_of_a_timm_model_gives_its_weights():
    write_convnet(folder := hub_folder("timm/test_resnet.r160_in1k"))
    for name in ("test_resnet", "test_resnet.r160_in1k", "hf-hub:timm/test_resnet.r160_in1k"):
        assert fingerprint(name) == fingerprint(folder)


@pytest.mark.parametrize("write", [write_transformer, write_convnet])
def test_a_revision_is_the_one_that_loads(write):
    write(folder := hub_folder(f"revised/{write.__name__}", "v2"))
    assert fingerprint(f"hf-hub:revised/{write.__name__}@v2") == fingerprint(folder)


@pytest.mark.parametrize("write", [write_transformer, write_convnet])
def test_shards_give_the_same_encoder_from_a_folder_and_from_the_hub(write):
    write(folder := hub_folder(name := f"sharded/{write.__name__}"))
    whole = fingerprint(folder)
    first, *_ = shard(folder)
    assert fingerprint(folder) == fingerprint(name) == whole
    first.unlink()
    with pytest.raises(AcclimateError, match=first.name):
        fingerprint(folder)


def test_shards_give_the_same_decoder(tmp_path):
    write_transformer(tmp_path, "mae")
    encoder = load_encoder(str(tmp_path), 32)
    whole = load_decoder(str(tmp_path), encoder).state_dict()
    shard(tmp_path)
    torch.testing.assert_close(load_decoder(str(tmp_path), encoder).state_dict(), whole, rtol=0, atol=0)


def test_an_index_names_only_safetensors_files_beside_it(tmp_path):
    write_transformer(folder := tmp_path / "checkpoint")
    outside = (folder / "model.safetensors").rename(tmp_path / "model.safetensors")
    names = ("../model.safetensors", "..\\model.safetensors", str(outside), "config.json", None)
    for places in (*({"weight": name} for name in names), {}, ["model.safetensors"]):
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
        with pytest.raises(AcclimateError, match="must name safetensors files beside it"):
            fingerprint(folder)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *(("vit", {"hidden_act": name}) for name in ACTIVATIONS),
        ("vit", {"hidden_size": 22, "intermediate_size": 30}),  # 22 * (30 / 22) is under 30
        ("dinov2", {"hidden_act": "relu"}),
        ("dinov2", {"use_swiglu_ffn": True}),
        ("dinov2", {"use_swiglu_ffn": True, "mlp_ratio": 3, "hidden_act": "laplace"}),
    ],
    ids=str,
)
def test_a_checkpoints_own_mlp_is_the_one_that_runs(tmp_path, kind, settings):
    model = write_variant(tmp_path, kind, **settings)
    encoder = load_encoder(str(tmp_path), 32)
    tokens = model.base_model(encoder.normalise(pixels(32))).last_hidden_state
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)
    torch.testing.assert_close(encoder(pixels(32)), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("settings", [{"hidden_act": "relu"}, {"qkv_bias": False}], ids=str)
def test_the_decoder_follows_the_checkpoints_settings(tmp_path, settings):
    model = write_variant(tmp_path, "mae", **settings)
    encoder, noise = load_encoder(str(tmp_path), 32), torch.rand(2, 16)
    kept = noise.argsort(1)[:, :4]
    drawn = load_decoder(str(tmp_path), encoder)(encoder.encode(pixels(32), kept[:, None]), kept)
    torch.testing.assert_close(drawn, model(encoder.normalise(pixels(32)), noise=noise).logits, rtol=0, atol=1e-5)


def test_each_activation_has_its_own_fingerprint_and_an_unknown_one_is_refused(tmp_path):
    config = write_transformer(tmp_path).config

    def encoder_with(name):
        config.hidden_act = name
        config.save_pretrained(tmp_path)
        return load_encoder(str(tmp_path), 32)

    distinct = {ours: theirs for theirs, ours in ACTIVATIONS.items() if theirs != "swish"}.values()
    assert len({encoder_with(name).fingerprint() for name in distinct}) == len(distinct)
    # The fingerprint hashes this text, so timm's own GELU class would orphan every cached feature.
    assert repr(encoder_with("gelu").network.blocks[0].mlp.act) == "GELU(approximate='none')"
    with pytest.raises(AcclimateError, match=r"hidden_act\) is 'laplace'"):
        encoder_with("laplace")
    with pytest.raises(AcclimateError, match="laplace"):
        has_attention(str(tmp_path))
