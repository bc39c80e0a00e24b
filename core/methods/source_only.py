"""No adaptation: the yardstick for every claim."""

from core.methods.method import Method, Terms
from core.training.task import Batch
from core.training.views import Views


class SourceOnly(Method):
    def adapt(self, batch: Batch, views: Views) -> Terms:
        return self.fit_source(batch, views)
