"""The part of a method that is exported: embedding → bottleneck feature f → logits z."""

from torch import Tensor, nn

from core.training.task import Task


class Head(nn.Module):
    """Reads the first `width` values of an embedding. Deterministic in evaluation mode."""

    def __init__(self, width: int, bottleneck: nn.Module, classifier: nn.Module) -> None:
        super().__init__()
        self.width, self.bottleneck, self.classifier = width, bottleneck, classifier

    def features(self, embedding: Tensor) -> Tensor:
        features: Tensor = self.bottleneck(embedding[..., : self.width])
        return features

    def classify(self, features: Tensor) -> Tensor:
        logits: Tensor = self.classifier(features)
        return logits

    def forward(self, embedding: Tensor) -> Tensor:
        return self.classify(self.features(embedding))


def standard_head(task: Task) -> Head:
    """Linear, BatchNorm if the recipe has it, ReLU, linear; on the class token."""
    hidden = task.recipe.bottleneck
    norm = nn.BatchNorm1d(hidden) if task.recipe.batch_norm else nn.Identity()
    bottleneck = nn.Sequential(nn.Linear(task.token_width, hidden), norm, nn.ReLU())
    return Head(task.token_width, bottleneck, nn.Linear(hidden, task.classes))
