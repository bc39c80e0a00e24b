"""Evidence of the real shape for a made-up target, with no job and no torch. Its graphs are only bytes of a size."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.methods import SOURCE_ONLY
from acclimate.core.contract.result import Histograms, Report
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.learning import evidence
from acclimate.core.learning.evidence import ABSENT, Facts, Images, NetworkFacts, network_file
from acclimate.core.learning.neighbours import Neighbourhood
from acclimate.core.learning.network import Lesson, fit_network
from acclimate.core.measuring.sampling import set_aside, share_set_aside

LATENT, NEIGHBOURS, SAMPLE = 48, 4, 30_000


def images(count: int, classes: int, domain: str, salt: str = "") -> ImageSet:
    """Each path's folder is the true class. No file exists."""

    def image(number: int) -> ImageRecord:
        name, sha256 = f"class {number % classes}", hashlib.sha256(f"{domain} {salt} {number}".encode()).hexdigest()
        return ImageRecord(f"{name}/{number}.png", sha256, Path(), name if domain == "source" else None)

    return ImageSet(tuple(sorted(map(image, range(count)), key=lambda each: each.path)))


def truth(path: str) -> str:
    return path.partition("/")[0]


def write_evidence(
    out: Path,
    source: ImageSet,
    target: ImageSet,
    *,
    width: int = 384,
    networks: int = 4,
    noise: float = 2.2,
    backbone_bytes: int = 1000,
    swapped: Sequence[str] = (),
) -> None:
    """The teacher gives each of the classes `swapped` the name of the one before it."""
    classes, random = source.classes, np.random.default_rng(0)
    ordered = sorted(target.images, key=lambda image: image.path)
    paths, hashes = [each.path for each in ordered], [each.sha256 for each in ordered]
    truths, labels = (np.searchsorted(classes, each) for each in (list(map(truth, paths)), _labels(source)))
    centres = random.normal(size=(len(classes), LATENT))
    latent, of_source = (centres[each] + noise * random.normal(size=(len(each), LATENT)) for each in (truths, labels))
    names = np.arange(len(classes))
    names[np.searchsorted(classes, swapped)] = np.roll(np.searchsorted(classes, swapped), 1)
    teacher = softmax((latent @ centres.T)[:, names] / noise**2, axis=1)
    own = np.sort(np.argsort(hashes)[:SAMPLE])
    places, ranks = np.full((2, len(paths)), ABSENT)
    places[own] = np.arange(len(own))
    aside = set_aside(
        [hashes[row] for row in own], np.arange(len(own)), share_set_aside(len(paths)), np.ones(len(own), bool)
    )
    ranks[own[aside.order]] = np.arange(len(aside.order))
    looks = normalize(latent[own]).astype(np.float32)
    lesson = Lesson(teacher[own], np.zeros(len(own), bool), aside, Neighbourhood(looks), [looks])
    for number in range(networks):
        axes = random.normal(size=(LATENT, width))
        network = fit_network(_necked(latent[own], axes), _necked(of_source, axes), labels, lesson)
        features = evidence.write_network(out, number, network, len(paths))
        for first in range(0, len(paths), SAMPLE):
            features[first : first + SAMPLE] = _necked(latent[first : first + SAMPLE], axes)
        (out / network_file(number, "backbone.pb")).write_bytes(bytes([number]) * backbone_bytes)
        (out / network_file(number, "neck.pb")).write_bytes(b"neck")
    near = own[lesson.neighbourhood.nearest_images(NEIGHBOURS)][places]
    columns = Images(
        paths=paths,
        hashes=hashes,
        places=places,
        groups=np.arange(len(paths)),
        is_test=np.isin(np.arange(len(paths)), own[aside.is_test]),
        is_trained=np.zeros(len(paths), bool),
        test_ranks=ranks,
        source_neighbours=np.searchsorted(labels, truths)[:, None],
        target_neighbours=near,
        votes={SOURCE_ONLY: teacher.argmax(1)},
        signals={"doubt": [None, *(1 - teacher.max(1))[1:].tolist()]},
    )
    evidence.write_images(out, columns)
    report = _report(classes, labels, teacher.argmax(1))
    metadata: dict[str, object] = {"preprocessing": {}, "provenance": {"target": {}}}
    exported = NetworkFacts(exported=report.student, licence=None, parity=report.parity, metadata=metadata)
    identity = hashlib.sha256(repr((hashes, width, noise, swapped)).encode()).hexdigest()[:32]
    named = [(each.path, each.sha256, str(each.label)) for each in source.images]
    costs = ({"size": backbone_bytes // 2**number, "milliseconds": 200 / 2**number} for number in range(networks))
    facts = Facts(id=identity, report=report, networks=[exported.model_copy(update=c) for c in costs], source=named)
    (out / evidence.FACTS_FILE).write_text(facts.model_dump_json(), encoding="utf-8")
    (out / evidence.FIGURES_FILE).write_text("[]")


def _labels(source: ImageSet) -> list[str]:
    return [str(image.label) for image in source.images]


def _necked(latent: Floats, axes: Floats) -> Floats:
    return np.asarray(np.c_[normalize(np.tanh(latent @ axes / 20)), np.ones(len(latent)), np.zeros(len(latent))], "f4")


def _report(classes: list[str], labels: Integers, predicted: Integers) -> Report:
    counts = zip(classes, np.bincount(labels), np.bincount(predicted, minlength=len(classes)), strict=True)
    empty = Histograms(edges=[], source=[], target=[])
    diagnostics = dict.fromkeys(("a_distance_before", "a_distance_after", "kept_patches"))
    return Report.model_validate(
        {
            **{"method": "auto", "config": {}, "device": "cpu", "verdict": "uncertain", "verdict_reason": "Made up."},
            **{"candidates": [], "warnings": [], "skipped": [], "evaluation": None, "signals": {"doubt": "Made up."}},
            "classes": [
                {"name": name, "source_images": own, "source_only_images": given, "predicted_images": given}
                for name, own, given in counts
            ],
            "estimated_accuracy": {"value": 0.7, "low": 0, "high": 1, "basis": "label-free"},
            "diagnostics": {**diagnostics, "free_energy": empty, "uncertainty": empty, "map": []},
            "parity": {"images": 0, "largest_difference": 0},
        }
    )
