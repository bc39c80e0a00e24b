"""One encoder's views of a job's images: cached ones, or live ones that train it."""

import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from acclimate.core.arrays import Floats
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.encoders import family_of, nearest_size, patch_size, reads_text, shown_name
from acclimate.core.contract.methods import METHODS
from acclimate.core.contract.shards import Peers
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.encoders.arithmetic import has_bfloat16
from acclimate.core.encoders.compiling import compile_blocks
from acclimate.core.encoders.encoder import AttentionEncoder, Encoder
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.encoders.siglip import TextTower
from acclimate.core.encoders.transformers_format import load_decoder
from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache import CLEAN, MASKED, PERTURBED, PERTURBED_VIEWS, ROUGH, ROUGH_MASKED, FeatureCache
from acclimate.core.features.embeddings import Embeddings
from acclimate.core.features.rows import Rows
from acclimate.core.features.views import CachedViews, LiveViews
from acclimate.core.pipeline.progress import Tracker
from acclimate.core.training.recipes import recipe_for

PREPARING = "Preparing the images"


class Need(NamedTuple):
    is_exact: bool
    """Whether the target is embedded in float32, for a head that will be exported."""
    for_methods: bool = False
    """Whether it gets the masked and distorted views too."""


class Embedder:
    def __init__(
        self,
        name: str,
        rows: Rows,
        config: JobConfig,
        device: torch.device,
        cache: Path,
        tracker: Tracker,
        peers: Peers | None = None,
    ) -> None:
        self._name, self.rows, self._config, self._folder, self._tracker = name, rows, config, cache, tracker
        size = nearest_size(config.image_size, patch) if (patch := patch_size(name)) else config.image_size
        self.encoder = load_encoder(name, size).to(device)
        self.seconds_per_image = self._time_forward_pass()
        self.bfloat16 = config.mixed_precision and has_bfloat16(device)
        self.cache = FeatureCache(
            cache,
            self.encoder,
            config.decoding,
            bfloat16=self.bfloat16,
            on_file=tracker.keep_alive,
            peers=peers,
            name=name,
            seconds_per_image=self.seconds_per_image,
        )

    def plan(self, need: Need) -> None:
        """Tell the tracker how long `cached_views` should take."""
        for stage, images, views in self._needed(need):
            passes = len(self.cache.missing(images, views)) * sum(map(self._passes, views))
            self._tracker.plan(stage, passes * self.seconds_per_image)

    def cached_views(self, need: Need) -> CachedViews:
        cache, rows = self.cache, self.rows
        for stage, images, views in self._needed(need):
            for share in cache.fill(images, views):
                self._tracker.advance(stage, share)
        *whole, (_, distorted, _) = needed = self._needed(need)
        clean = torch.cat([cache.read(images, views[0]) for _, images, views in whole if images])
        masked = next((cache.read(images, views[1]) for _, images, views in needed if len(views) == 2), None)
        perturbed = cache.read(distorted, PERTURBED) if distorted else None
        return CachedViews(clean, self.encoder.parts, len(rows.source), masked, perturbed)

    def cache_for(self, trained: Encoder) -> FeatureCache:
        """Return a cache for an encoder that the job trained. It has no peers, as no other worker has those weights."""
        on_file, seconds = self._tracker.keep_alive, self.seconds_per_image
        return FeatureCache(self._folder, trained, self._config.decoding, on_file=on_file, seconds_per_image=seconds)

    def described(self, views: CachedViews) -> Embeddings:
        return Embeddings(views.features.cpu().numpy(), views.parts, family_of(self._name))

    def texts(self, texts: list[str]) -> Floats | None:
        """Embed texts as `[N, width]`, or return None if the encoder reads no text or its tokenizer is not at hand."""
        if not reads_text(self._name):
            return None

        def embed(missing: list[str]) -> torch.Tensor:
            tower, embedded = TextTower(self._name), []
            for text in missing:  # one by one, so that each is the same in every job
                embedded.append(tower([text]))
                self._tracker.keep_alive()
            return torch.cat(embedded)

        try:
            return self.cache.texts(texts, embed)
        except AcclimateError:
            return None

    def live_views(self) -> LiveViews:
        """Return views of a fresh copy of the encoder. Each image is decoded once, into a file that goes with them."""
        images, config, size, device = self.rows.images, self._config, self.encoder.size, self.encoder.device
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            for batch in pixel_batches([image.file for image in images], size, 32, config.decoding):
                file.write(batch.tobytes())
                self._tracker.advance(PREPARING, file.tell() / (len(images) * batch[0].nbytes))
            pixels = np.memmap(file, np.uint8, "r", shape=(len(images), size, size, 3))
        encoder = load_encoder(self._name, size, recipe_for(config, "supervised").drop_path).to(device)
        decoder = load_decoder(self._name, encoder).to(device) if config.pretrains else None
        if config.compile:
            for network in (encoder.network, decoder or torch.nn.Module()):
                compile_blocks(network)
        options: dict[str, Any] = {"chunk": min(32, config.images_per_pass or 32), "on_batch": self._tracker.keep_alive}
        return LiveViews(
            encoder, pixels, len(self.rows.source), config.depth, decoder, bfloat16=self.bfloat16, **options
        )

    def _needed(self, need: Need) -> list[tuple[str, list[ImageRecord], list[str]]]:
        """Return the stages of embedding, each with its images and their views."""
        source, target, config = self.rows.source, self.rows.target, self._config
        views = [CLEAN, MASKED] if need.is_exact else [ROUGH, ROUGH_MASKED]
        masks = need.for_methods and isinstance(self.encoder, AttentionEncoder)
        perturbs = config.depth == "frozen" and config.method in METHODS and METHODS[config.method].needs_perturbed
        how = f" with {shown_name(self._name).rpartition('/')[2]}" if len(config.encoders) > 1 else ""
        return [
            (f"Looking at the source images{how}", source, [ROUGH]),
            (f"Looking at the target images{how}", target, views if masks else views[:1]),
            ("Looking at distorted target images", target if need.for_methods and perturbs else [], [PERTURBED]),
        ]

    def _passes(self, view: str) -> float:
        """Return about what one image's `view` costs, in float32 forward passes."""
        return (PERTURBED_VIEWS if view == PERTURBED else 1) * (0.6 if self.bfloat16 and view != CLEAN else 1)

    @torch.inference_mode()
    def _time_forward_pass(self) -> float:
        """Return the seconds that one image's forward pass takes. Only progress bars and shards' sizes depend on it."""
        blank = torch.zeros(1, 3, self.encoder.size, self.encoder.size, device=self.encoder.device)
        if blank.is_cuda:  # its first pass loads the kernels
            self.encoder(blank).cpu()
        start = time.perf_counter()
        self.encoder(blank).cpu()
        return time.perf_counter() - start
