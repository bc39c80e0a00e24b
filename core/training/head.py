"""The part of a method that is exported: embedding → bottleneck feature f → logits z."""

from torch import Tensor, nn

from acclimate.core.features.dropout import Dropout
from acclimate.core.training.task import Task


class Head(nn.Module):
    """Map the first `width` values of an embedding to logits. It is deterministic in evaluation mode."""

    def __init__(self, width: int, bottleneck: nn.Module, classifier: nn.Module) -> None:
        super().__init__()
        self.width, self.bottleneck, self.classifier = width, bottleneck, classifier
        self.output: nn.Module = nn.Identity()

    def features(self, embedding: Tensor) -> Tensor:
        features: Tensor = self.bottleneck(embedding[..., : self.width])
        return features

    def classify(self, features: Tensor) -> Tensor:
        logits: Tensor = self.output(self.classifier(features))
        return logits

    def forward(self, embedding: Tensor) -> Tensor:
        return self.classify(self.features(embedding))


class BatchNorm(nn.BatchNorm1d):
    """Extend `BatchNorm1d` to take several views of each image, of shape `[B, V, D]`."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(0, -2)).view_as(input)


class _PatchMean(nn.LayerNorm):
    """Normalise the embedding's last part, which in a transformer is the mean of the patch tokens."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input[..., -self.normalized_shape[0] :])


def bottleneck(task: Task) -> nn.Sequential:
    """Build the recipe's layers (linear, BatchNorm, ReLU) that map `[B, read_width]` to `[B, feature_width]`."""
    layers = nn.Sequential(_PatchMean(task.token_width)) if task.recipe.patch_mean else nn.Sequential()
    if hidden := task.recipe.bottleneck:
        norm = BatchNorm(hidden) if task.recipe.batch_norm else nn.Identity()
        layers.extend([nn.Linear(task.token_width, hidden), norm, nn.ReLU()])
    return layers


def hidden_classifier(task: Task, hidden: int) -> nn.Sequential:
    """Build a classifier with one hidden ReLU layer and dropout 0.5."""
    return nn.Sequential(
        nn.Linear(task.feature_width, hidden), nn.ReLU(), Dropout(0.5), nn.Linear(hidden, task.classes)
    )


def standard_head(task: Task) -> Head:
    layers, classifier = bottleneck(task), nn.Linear(task.feature_width, task.classes)
    if task.recipe.patch_mean:
        nn.init.trunc_normal_(classifier.weight, std=2e-5)
        nn.init.zeros_(classifier.bias)
    return Head(task.read_width, layers, classifier)
