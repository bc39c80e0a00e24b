"""Computing shards for a job that runs elsewhere."""

from collections.abc import Sequence
from pathlib import Path

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.shards import Order
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.encoders.arithmetic import has_bfloat16
from acclimate.core.encoders.devices import device_for
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache import FeatureCache, joined


class Orders:
    """Keeps the last order's encoder loaded."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._loaded: dict[tuple[object, ...], FeatureCache] = {}

    def fill(self, order: Order, images: Sequence[ImageRecord]) -> list[Path]:
        """With no images it only loads the encoder."""
        if (kind := (order.key, order.bfloat16, order.needs_gpu)) not in self._loaded:
            self._loaded.clear()
            self._loaded[kind] = self._load(order)
        cache = self._loaded[kind]
        return cache.store(images, joined(list(cache.embed(images, order.views)))) if images else []

    def _load(self, order: Order) -> FeatureCache:
        device = device_for(JobConfig(device="cuda" if order.needs_gpu else "cpu"))
        if order.bfloat16 and not has_bfloat16(device):
            raise AcclimateError("other_machine", "The job uses bfloat16, which this machine lacks.")
        encoder = load_encoder(order.encoder, order.size).to(device)
        cache = FeatureCache(self._folder, encoder, order.decoding, bfloat16=order.bfloat16)
        if cache.key != order.key:
            raise AcclimateError("other_machine", f"This machine has other weights for {order.encoder}, or other code.")
        return cache
