"""Frozen features on disk: computed here or by other workers. Deleting any of it loses only time."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from acclimate.core.arrays import Floats
from acclimate.core.contract.shards import Order, Peers
from acclimate.core.data.images.decode import DECODER_VERSION, pixel_batches
from acclimate.core.data.images.decoding import USUAL, Decoding
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.encoders.arithmetic import quick_bfloat16, quick_float32
from acclimate.core.encoders.encoder import AttentionEncoder, Encoder
from acclimate.core.encoders.masks import KEPT_SHARE, attention_masks, committee_masks
from acclimate.core.features.augmentation import perturbation
from acclimate.core.features.layers import WithLayers, pooling
from acclimate.core.features.shards import Shards

CLEAN = "clean"
"""The whole image's embedding and then its layers' statistics, always in float32, as the exported file sees it."""
ROUGH = "rough"
"""The same, for an image that only trains. It and the views below may be computed in bfloat16."""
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
        seconds_per_image: float = 0.1,
    ) -> None:
        """Open the cache. `on_file` is called for each of the many files used. `peers` load the encoder by `name`."""
        self._encoder, self._decoding, self._bfloat16, self._on_file = encoder, decoding, bfloat16, on_file
        self._root, self._peers, self._name, self._seconds = folder, peers or Peers(), name, seconds_per_image
        self._batch = 8 if encoder.device.type == "cpu" else 64
        key = f"{encoder.fingerprint()} decoder={DECODER_VERSION}-{decoding.key} kept={KEPT_SHARE} with layers"
        self.key = hashlib.sha256(key.encode()).hexdigest()[:32]
        self._opened: dict[str, Shards] = {}

    def missing(self, images: Sequence[ImageRecord], views: Sequence[str]) -> list[ImageRecord]:
        """Return the distinct images that lack one of `views` in the cache. Mark what is stored as in use."""
        distinct = {image.sha256: image for image in images}
        stored = np.all([self._shards(view).has(list(distinct)) for view in views], axis=0)
        return list(compress(distinct.values(), ~stored))

    def fill(self, images: Sequence[ImageRecord], views: Sequence[str]) -> Iterator[float]:
        """Store what is missing, yielding the share done. `views` is one view, or a whole view and its masked one."""
        if not (missing := {image.sha256: image for image in self.missing(images, views)}):
            return
        yield 0
        left = dict(enumerate(self._peers.spread(self._order(views), list(missing))))
        to_do = sum(map(len, left.values()))
        while left:
            number, hashes = left.popitem()
            shard, batches = [missing[sha256] for sha256 in hashes], []
            for batch in self.embed(shard, views):
                batches.append(batch)
                to_do -= len(batch[views[0]])
                yield 1 - to_do / len(missing)
            self._peers.store(number, self.store(shard, joined(batches)))
            to_do -= sum(len(left.pop(each, ())) for each in self._peers.arrived())

    def embed(self, images: Sequence[ImageRecord], views: Sequence[str]) -> Iterator[dict[str, Tensor]]:
        """Yield the images' features under each of `views`, one batch at a time."""
        batch, files = self._batch, [image.file for image in images]
        for number, pixels in enumerate(pixel_batches(files, self._encoder.size, batch, self._decoding)):
            done = images[number * batch : (number + 1) * batch]
            yield self._embed_in_parts(done, torch.from_numpy(pixels).permute(0, 3, 1, 2), views)

    def store(self, images: Sequence[ImageRecord], features: Mapping[str, Tensor | Floats]) -> list[Path]:
        """Write one shard for each view."""
        hashes = [image.sha256 for image in images]
        return [self._shards(view).write(hashes, np.asarray(values)) for view, values in features.items()]

    def read(self, images: Sequence[ImageRecord], view: str) -> Tensor:
        """Return the embeddings `[N, ..., width]`, on the encoder's device."""
        values = self._shards(view).read([image.sha256 for image in images], self._encoder.width)
        return torch.from_numpy(values).to(self._encoder.device)

    def read_with_layers(self, images: Sequence[ImageRecord], view: str) -> Floats:
        """Return the embeddings followed by the statistics of the layers."""
        return self._shards(view).read([image.sha256 for image in images])

    def texts(self, texts: Sequence[str], embed: Callable[[list[str]], Tensor]) -> Floats:
        """Return the texts' embeddings `[N, width]`. `embed` runs the text tower on those that are not stored yet."""
        shards = Shards(self._root / "features" / self.key / "text")
        hashes = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
        if (missing := ~shards.has(hashes)).any():
            shards.write(list(compress(hashes, missing)), embed(list(compress(texts, missing))).numpy())
        return shards.read(hashes)

    def _folder(self, view: str) -> str:
        precision = "bfloat16" if self._bfloat16 and view != CLEAN else "float32"
        same = {ROUGH: CLEAN, ROUGH_MASKED: ROUGH_MASKED if self._bfloat16 else MASKED}
        return f"features/{self.key}/{same.get(view, view)}-{precision}"

    def _shards(self, view: str) -> Shards:
        if (folder := self._folder(view)) not in self._opened:
            self._opened[folder] = Shards(self._root / folder, self._on_file)
        return self._opened[folder]

    def _order(self, views: Sequence[str]) -> Order:
        return Order(
            key=self.key,
            views=tuple(views),
            folders=tuple(map(self._folder, views)),
            encoder=self._name,
            size=self._encoder.size,
            decoding=self._decoding,
            bfloat16=self._bfloat16,
            needs_gpu=self._encoder.device.type != "cpu",
            batch=self._batch,
            seconds_per_image=self._seconds * (PERTURBED_VIEWS if PERTURBED in views else len(views)),
        )

    def _embed_in_parts(self, images: Sequence[ImageRecord], pixels: Tensor, views: Sequence[str]) -> dict[str, Tensor]:
        """Embed the images in batches. Whenever a GPU's memory runs out, halve the batch size for good."""
        while True:
            try:
                cuts = [slice(first, first + self._batch) for first in range(0, len(images), self._batch)]
                return joined([self._embed(images[cut], pixels[cut], views) for cut in cuts])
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
            with whole(), pooling(encoder) as layers:
                clean, scores = encoder.with_scores(pixels)
            kept = torch.cat([committee_masks(scores.float(), prefix), attention_masks(scores.float(), prefix)], dim=1)
            with rough():
                features = {views[0]: torch.cat([clean, *layers], dim=1), views[1]: encoder.masked(pixels, kept)}
        else:
            with whole():
                features = {views[0]: WithLayers(encoder)(pixels.to(device))}
        return {view: values.float().cpu() for view, values in features.items()}


def joined(batches: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    return {view: torch.cat([batch[view] for batch in batches]) for view in batches[0]}


def _committee(image: ImageRecord, pixels: Tensor) -> Tensor:
    """Perturb `[3, size, size]` into `[views, 3, size, size]`, seeded by the image so that all jobs store the same."""
    perturb = perturbation("mild")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(image.sha256[:8], 16))
        return perturb(pixels.expand(PERTURBED_VIEWS, -1, -1, -1))
