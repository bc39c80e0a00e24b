"""SigLIP's two towers (Zhai et al., ICCV 2023), from a checkpoint in the transformers format."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from safetensors import safe_open
from timm.layers.create_act import get_act_layer
from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models.vision_transformer import Block, VisionTransformer
from tokenizers import Tokenizer
from torch import Tensor, nn

from acclimate.core.contract.encoders import activation, checkpoint_file, siglip_tower, weight_files
from acclimate.core.encoders.weights import renamed

_TOKENS = "embeddings.token_embedding.weight"
_TIMM_KEYS = (
    (r"^embeddings\.patch_embedding", "patch_embed.proj"),
    (r"^embeddings\.position_embedding\.weight", "pos_embed"),
    (r"^encoder\.layers", "blocks"),
    (r"self_attn\.q_proj", "attn.qkv"),
    (r"self_attn\.out_proj", "attn.proj"),
    (r"layer_norm(\d)", r"norm\1"),
    (r"^(post_layernorm|final_layer_norm)", "norm"),
    (r"^head\.probe", "attn_pool.latent"),
    (r"^head\.attention\.out_proj", "attn_pool.proj"),
    (r"^head\.layernorm", "attn_pool.norm"),
    (r"^head\.mlp", "attn_pool.mlp"),
)


def image_tower(name: str, size: int, drop_path: float) -> VisionTransformer:
    tower = siglip_tower(name, "vision")
    network = VisionTransformer(
        img_size=size,
        patch_size=tower["patch_size"],
        embed_dim=tower["hidden_size"],
        depth=tower["num_hidden_layers"],
        class_token=False,
        global_pool="map",
        drop_path_rate=drop_path,
        num_classes=0,
        weight_init="skip",
        **_block_options(tower),
    )
    weights, width = _weights(name, "vision_model."), tower["hidden_size"]
    for kind in ("weight", "bias"):
        joined = weights.pop(f"head.attention.in_proj_{kind}")
        weights[f"attn_pool.q.{kind}"], weights[f"attn_pool.kv.{kind}"] = joined[:width], joined[width:]
    grid = list(network.patch_embed.grid_size)
    weights["pos_embed"] = resample_abs_pos_embed(
        weights["pos_embed"][None], grid, num_prefix_tokens=0, antialias=False
    )
    network.load_state_dict(weights)
    return network


class TextTower(nn.Module):
    """Embed texts so that an image's features point towards the text that describes it."""

    def __init__(self, name: str) -> None:
        super().__init__()
        tower, weights = siglip_tower(name, "text"), _weights(name, "text_model.")
        width, options = tower["hidden_size"], _block_options(tower)
        with torch.device("meta"):
            self.pos_embed = nn.Parameter(torch.empty_like(weights["pos_embed"]))
            self.blocks = nn.Sequential(
                *(Block(width, qkv_bias=True, **options) for _ in range(tower["num_hidden_layers"]))
            )
            self.norm, self.head = options["norm_layer"](width), nn.Linear(width, len(weights["head.bias"]))
        self.load_state_dict(weights, assign=True)
        self._name, self._tokenizer = name, Tokenizer.from_file(str(checkpoint_file(name, "tokenizer.json")))
        self._tokenizer.enable_truncation(len(self.pos_embed))
        self._tokenizer.enable_padding(**(self._tokenizer.padding or {}) | {"length": len(self.pos_embed)})

    @torch.inference_mode()
    def forward(self, texts: Sequence[str]) -> Tensor:
        """Embed texts as `[N, width]`, as in training: in lower case, padded to full length, from the last token."""
        numbers = [encoded.ids for encoded in self._tokenizer.encode_batch([text.lower() for text in texts])]
        for file in weight_files(self._name):
            with safe_open(file, "pt") as stored:
                if f"text_model.{_TOKENS}" in set(stored.keys()):  # half of the file, so only the rows in use are read
                    table = stored.get_slice(f"text_model.{_TOKENS}")
                    tokens = torch.stack([torch.stack([table[number] for number in text]) for text in numbers])
        embedded: Tensor = self.head(self.norm(self.blocks(tokens.to(self.pos_embed) + self.pos_embed))[:, -1])
        return embedded


def _block_options(tower: dict[str, Any]) -> dict[str, Any]:
    return {
        "num_heads": tower["num_attention_heads"],
        "mlp_ratio": (tower["intermediate_size"] + 0.5) / tower["hidden_size"],  # timm multiplies, and rounds down
        "act_layer": get_act_layer(activation(tower)) or nn.GELU,
        "norm_layer": partial(nn.LayerNorm, eps=tower["layer_norm_eps"]),
    }


def _weights(name: str, prefix: str) -> dict[str, Tensor]:
    """Read one tower's weights under timm's keys, with each attention's query, key and value joined."""
    tower: dict[str, Tensor] = {}
    for file in weight_files(name):
        with safe_open(file, "pt") as stored:
            keys = [key for key in set(stored.keys()) if key.startswith(prefix) and not key.endswith(_TOKENS)]
            tower |= {key.removeprefix(prefix): stored.get_tensor(key).float() for key in keys}
    return renamed(tower, (".q_proj.", ".k_proj.", ".v_proj."), _TIMM_KEYS)
