"""DANN (Ganin et al., JMLR 2016): features that a domain discriminator cannot tell apart."""

from torch import Tensor

from acclimate.core.methods.adversarial import Host, discriminator
from acclimate.core.training.task import Task


class Dann(Host):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.adversary = discriminator(task.feature_width, task.recipe.adversary_width)

    def domain_logit(self, features: Tensor, logits: Tensor) -> Tensor:
        logit: Tensor = self.adversary(features)[:, 0]
        return logit
