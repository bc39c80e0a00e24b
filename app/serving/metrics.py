"""What the server tells Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily

from acclimate.app.serving.slot import Slot
from acclimate.core.inference.drift import WINDOW


class Metrics:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.images = self._counter("images", "Images labelled.", "label")
        self.unlike = self._counter("unlike_images", "Images with a novelty over 0.5.")
        self.errors = self._counter("errors", "Requests that got an error.", "code")
        self.seconds = Histogram(
            "acclimate_inference_seconds", "A request's wait for the model.", registry=self.registry
        )
        self.reviewed = self._counter("review_images", "Images that were not accepted.")
        self.waiting = Gauge("acclimate_queue_waiting", "Images in the queue.", registry=self.registry)
        self.sent = self._counter("queue_sent", "Images that the app acknowledged.")
        self.dropped = self._counter("queue_dropped", "Images that will not reach the app.", "cause")
        for cause in ("full", "too_large", "disk", "refused"):
            self.dropped.labels(cause)
        self.app_failures = self._counter("app_failures", "Calls to the app that failed.")
        self.refused_versions = self._counter("refused_versions", "Downloads of a live version that were not usable.")

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the gauges of the model that is served now."""
        served = self._slot.served
        yield GaugeMetricFamily("acclimate_live_version", "Its number, or 0 for the file given.", served.number or 0)
        if served.model.target_counts:
            drift = served.monitor.drift()
            for name in ("images_changed", "shares_changed"):
                has_changed = float(getattr(drift, name, False))
                yield GaugeMetricFamily(f"acclimate_{name}", f"1 if the last {WINDOW} images show that.", has_changed)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"acclimate_{name}", meaning, labels, registry=self.registry)
