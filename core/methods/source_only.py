"""No adaptation: the yardstick for every claim."""

from acclimate.core.features.views import Views
from acclimate.core.training.method import Method, Terms
from acclimate.core.training.task import Batch


class SourceOnly(Method):
    def adapt(self, batch: Batch, views: Views) -> Terms:
        return self.fit_source(batch, views)
