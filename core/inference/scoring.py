"""A model's labels against the true ones, and two models against each other."""

from collections import Counter
from collections.abc import Mapping, Sequence

import scipy  # which loads scipy.stats only when it is used: that takes a second
from pydantic import BaseModel

from acclimate.core.contract.goals import Accuracy
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.layouts.by_paths import by_folders
from acclimate.core.data.layouts.levels import FolderTree, odd_classes
from acclimate.core.data.names import merge_spellings, quoted
from acclimate.core.data.tables.matching import ClassIndex
from acclimate.core.errors import AcclimateError

Labels = Mapping[str, str]
"""By path."""


class ClassScore(BaseModel):
    name: str
    images: int
    recall: float | None
    """The share of its images that got its label."""
    precision: float | None
    """The share of the images with its label that are of it."""


class Score(BaseModel):
    images: int
    accuracy: Accuracy
    class_mean: float
    """The mean recall of the classes that have images."""
    classes: list[ClassScore]
    confusion: list[list[int]]
    """A row for each true class and a column for each label, in the order of `classes`."""

    @property
    def recalls(self) -> dict[str, Accuracy | None]:
        """Return each class's recall with its interval, or None if the class has no images."""
        return {
            each.name: labelled_accuracy(self.confusion[at][at], each.images) if each.images else None
            for at, each in enumerate(self.classes)
        }


class Comparison(BaseModel):
    accuracy: Accuracy
    """The baseline's."""
    only_model_right: int
    only_baseline_right: int
    p_value: float
    """Of McNemar's exact test: how often two equally good models would differ this much."""


def labelled_accuracy(right: int, asked: int) -> Accuracy:
    """Return the share that was right, with its exact (Clopper-Pearson) 95% interval."""
    interval = scipy.stats.binomtest(right, asked).proportion_ci(0.95, method="exact")
    return Accuracy(value=right / asked, low=interval.low, high=interval.high, basis="labelled")


def labels_from_folders(images: ImageSet, classes: Sequence[str]) -> dict[str, str]:
    """Read the level of folders that names the most of the model's classes.

    Any other folder at that level is a class that the model lacks, unless `adapt` would take it for no class.
    """
    known, tree = ClassIndex(classes), FolderTree(image.path for image in images.images)
    found = {
        level: [count for name, count in tree.names(level).items() if known.find(name)]
        for level in range(1, tree.depth + 1)
    }
    if not any(found.values()):
        raise AcclimateError(
            "no_labels",
            f"No folder is named after one of the model's classes: {quoted(classes)}. "
            "Sort the images into such folders, or give a table of path and label with --labels.",
        )
    level = max(found, key=lambda level: (len(found[level]), sum(found[level]), -level))
    folders = by_folders(images, tree, level, None).labels
    names = {name: [*known.find(name), merged][0] for name, merged in merge_spellings(folders.values()).items()}
    odd = set(odd_classes(list(names.values()))) - set(classes)
    return {path: names[name] for path, name in folders.items() if names[name] not in odd}


def score(truth: Labels, predicted: Labels, classes: Sequence[str]) -> Score:
    """Score labels against the truth. True classes that the model lacks come last, and all their images are errors."""
    classes = [*classes, *sorted(set(truth.values()) - set(classes))]
    pairs = Counter((label, predicted[path]) for path, label in truth.items())
    members, given = Counter(truth.values()), Counter(predicted[path] for path in truth)
    recalls = {name: pairs[name, name] / count for name, count in members.items()}
    precisions = {name: pairs[name, name] / count for name, count in given.items()}
    return Score(
        images=len(truth),
        accuracy=labelled_accuracy(sum(pairs[name, name] for name in classes), len(truth)),
        class_mean=sum(recalls.values()) / len(recalls),
        classes=[
            ClassScore(name=name, images=members[name], recall=recalls.get(name), precision=precisions.get(name))
            for name in classes
        ],
        confusion=[[pairs[true, label] for label in classes] for true in classes],
    )


def compare(truth: Labels, predicted: Labels, baseline: Labels) -> Comparison:
    known = ClassIndex(sorted({*truth.values(), *predicted.values()}))
    ours, theirs = (
        {path for path, label in truth.items() if label in known.find(labels[path])} for labels in (predicted, baseline)
    )
    won, lost = len(ours - theirs), len(theirs - ours)
    return Comparison(
        accuracy=labelled_accuracy(len(theirs), len(truth)),
        only_model_right=won,
        only_baseline_right=lost,
        p_value=scipy.stats.binomtest(won, won + lost).pvalue if won + lost else 1,
    )
