"""Frozen features on disk: one small file for each image and view. Deleting any of it loses only time."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from core.contract.shards import Peers
from core.data.decode import DECODER_VERSION, pixel_batches
from core.data.decoding import USUAL, Decoding
from core.data.imageset import ImageRecord
from core.encoders.arithmetic import quick_bfloat16, quick_float32
from core.encoders.encoder import AttentionEncoder, Encoder
from core.encoders.masks import KEPT_SHARE, attention_masks, committee_masks
from core.features.augmentation import perturbation
from core.features.cache_limit import mark_used
from core.features.neighbours import Floats
from core.files import written_aside

CLEAN = "clean"
"""`[width]`: the whole image, always in float32, as the exported file sees it."""
ROUGH = "rough"
"""`[width]`: the same, for an image that only trains. It and the views below may be computed in bfloat16."""
MASKED = "masked"
"""`[4, width]`: the two committee members, then the attention and the non-attention view."""
ROUGH_MASKED = "rough-masked"
"""The same, with masks from the attention of the `ROUGH` pass."""
PERTURBED = "perturbed-1"
"""`[3, width]`: SENTRY's committee. The number changes whenever the perturbation does."""
PERTURBED_VIEWS = 3


class FeatureCache:
    def __init__(
        self,
        folder: Path,
        encoder: Encoder,
        decoding: Decoding = USUAL,
        *,
        bfloat16: bool = False,
        on_file: Callable[[], None] = lambda: None,
        peers: Peers | None = None,
        name: str = "",
    ) -> None:
        """`on_file` is called for each file that is used, since a million of them take long."""
        self._encoder, self._decoding, self._bfloat16, self._on_file = encoder, decoding, bfloat16, on_file
        self._batch = 8 if encoder.device.type == "cpu" else 64
        key = f"{encoder.fingerprint()} decoder={DECODER_VERSION}-{decoding.key} kept={KEPT_SHARE}"
        key += " tf32=off" if encoder.device.type == "cuda" else ""  # a cache may have features made with it on
        self._folder = folder / "features" / hashlib.sha256(key.encode()).hexdigest()[:32]

    def _file(self, key: str) -> Path:
        self._on_file()
        return self._folder / key

    def missing(self, images: Sequence[ImageRecord], views: Sequence[str]) -> list[ImageRecord]:
        """The distinct images for which one of `views` is not stored yet. What is stored is marked as in use."""
        distinct = {image.sha256: image for image in images}.values()
        return [image for image in distinct if not all(mark_used(self._file(self._key(image, view))) for view in views)]

    def fill(self, images: Sequence[ImageRecord], views: Sequence[str]) -> Iterator[float]:
        """Compute and store what is missing. `views` is one view, or a whole one and its masked one.

        After each batch, yield the share that is done and what was stored, as another cache's `store` takes it.
        """
        missing = self.missing(images, views)
        batch, files = self._batch, [image.file for image in missing]
        for number, pixels in enumerate(pixel_batches(files, self._encoder.size, batch, self._decoding)):
            done = missing[number * batch : (number + 1) * batch]
            embedded = self._embed_in_parts(done, torch.from_numpy(pixels).permute(0, 3, 1, 2), views)
            fresh = {self._key(image, view): embedded[view][at] for view in views for at, image in enumerate(done)}
            self.store(fresh)
            yield (number * batch + len(done)) / len(missing)

    def read(self, images: Sequence[ImageRecord], view: str) -> Tensor:
        """`[N, ...]`, on the encoder's device."""
        features = np.stack([np.load(self._file(self._key(image, view))) for image in images])
        return torch.from_numpy(features).to(self._encoder.device)

    def texts(self, texts: Sequence[str], embed: Callable[[list[str]], Tensor]) -> Floats:
        """`[N, width]` from the encoder's text tower, which `embed` runs on those that are not stored yet."""
        keys = {text: f"text/{hashlib.sha256(text.encode()).hexdigest()}.npy" for text in texts}
        if missing := [text for text, key in keys.items() if not mark_used(self._file(key))]:
            self.store(dict(zip(map(keys.__getitem__, missing), embed(missing), strict=True)))
        return np.stack([np.load(self._file(keys[text])) for text in texts])

    def store(self, features: dict[str, Tensor]) -> None:
        for key, feature in features.items():
            with written_aside(self._file(key)) as scratch:
                np.save(scratch, feature.numpy())

    def _key(self, image: ImageRecord, view: str) -> str:
        precision = "bfloat16" if self._bfloat16 and view != CLEAN else "float32"
        same = {ROUGH: CLEAN, ROUGH_MASKED: ROUGH_MASKED if self._bfloat16 else MASKED}
        return f"{same.get(view, view)}-{precision}/{image.sha256[:2]}/{image.sha256}.npy"

    def _embed_in_parts(self, images: Sequence[ImageRecord], pixels: Tensor, views: Sequence[str]) -> dict[str, Tensor]:
        """Whenever a GPU's memory runs out, the batch is halved for good."""
        while True:
            try:
                cuts = [slice(first, first + self._batch) for first in range(0, len(images), self._batch)]
                parts = [self._embed(images[cut], pixels[cut], views) for cut in cuts]
                return {view: torch.cat([part[view] for part in parts]) for view in views}
            except torch.OutOfMemoryError:
                if self._batch == 1:
                    raise
                self._batch //= 2

    @torch.inference_mode()
    def _embed(self, images: Sequence[ImageRecord], pixels: Tensor, views: Sequence[str]) -> dict[str, Tensor]:
        encoder, device = self._encoder, self._encoder.device
        exact = partial(quick_float32, device)
        rough = partial(quick_bfloat16, device) if self._bfloat16 else exact
        whole = exact if CLEAN in views else rough
        if PERTURBED in views:
            committees = torch.stack([_committee(*pair) for pair in zip(images, pixels, strict=True)]).to(device)
            with rough():
                features = {PERTURBED: torch.stack([encoder(member) for member in committees.unbind(1)], dim=1)}
        elif len(views) == 2:
            assert isinstance(encoder, AttentionEncoder)
            pixels, prefix = pixels.to(device), encoder.prefix
            with whole():
                clean, scores = encoder.with_scores(pixels)
            kept = torch.cat([committee_masks(scores.float(), prefix), attention_masks(scores.float(), prefix)], dim=1)
            with rough():
                features = {views[0]: clean, views[1]: encoder.masked(pixels, kept)}
        else:
            with whole():
                features = {views[0]: encoder(pixels.to(device))}
        return {view: values.float().cpu() for view, values in features.items()}


def _committee(image: ImageRecord, pixels: Tensor) -> Tensor:
    """`[3, size, size]` → `[views, 3, size, size]`. Seeded by the image, so that every job stores the same views."""
    perturb = perturbation("mild")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(image.sha256[:8], 16))
        return perturb(pixels.expand(PERTURBED_VIEWS, -1, -1, -1))
