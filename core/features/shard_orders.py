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
    """Compute the shards that one job orders, and keep their encoders loaded."""

    def __init__(self, folder: Path, has_gpu: bool) -> None:
        self._folder, self._device = folder, device_for(JobConfig(device="cuda" if has_gpu else "cpu"))
        self._loaded: dict[str, FeatureCache] = {}

    def fill(self, order: Order, images: Sequence[ImageRecord]) -> list[Path]:
        """Embed the images, and return one file for each of the order's views."""
        if order.key not in self._loaded:
            self._loaded[order.key] = self._load(order)
        cache = self._loaded[order.key]
        return cache.store(images, joined(list(cache.embed(images, order.views))))

    def _load(self, order: Order) -> FeatureCache:
        """Load an order's encoder. A device that cannot repeat the job's bfloat16 uses float32, which is more exact."""
        is_alike = order.needs_gpu == (self._device.type != "cpu")
        bfloat16 = order.bfloat16 and is_alike and has_bfloat16(self._device)
        encoder = load_encoder(order.encoder, order.size).to(self._device)
        cache = FeatureCache(self._folder, encoder, order.decoding, bfloat16=bfloat16)
        if cache.key != order.key:
            raise AcclimateError("other_machine", f"This machine has other weights for {order.encoder}, or other code.")
        return cache
