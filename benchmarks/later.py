"""What an exported model does on images that its job never saw. Prints Markdown.

python -m benchmarks.later DATA WORK

Each whole target is halved at random. A job adapts to one half, and the other passes through that model's graph from
the encoder on. WORK is that of `benchmarks.trust`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import typer
from acclimate.core.export.exporting import outputs_of
from acclimate.core.export.graph import outputs_graph
from acclimate.core.trust.accepting import EVERYTHING, RuleFinder
from PIL import Image, ImageFilter
from sklearn.metrics import roc_auc_score

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.contract.config import JobConfig
from acclimate.core.data.images.decode import decode_to_size
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.data.scan import scan
from acclimate.core.encoders.arithmetic import has_bfloat16
from acclimate.core.features.cache import ROUGH, FeatureCache
from acclimate.core.features.rows import Rows
from acclimate.core.files import written_aside
from acclimate.core.inference.drift import WINDOW, Drift, drift_of
from acclimate.core.inference.model import CPU, OUTPUTS, Scores
from acclimate.core.trust.calibration import FITTED
from benchmarks.cases import FIELD, SUITE, Case
from benchmarks.trust import TUNED, calibration_error, print_table
from benchmarks.trust_runs import Outcome, Runs, true_labels

CASES = [case for case in TUNED if case.form == "whole"]
DAMAGED = list({case.data_set: case for case in reversed(CASES)}.values())
"""One case of each data set."""
ERROR, ANSWERS, DRAWS = 0.05, 150, 100


def _noisy(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image)
    return Image.fromarray(np.random.default_rng(int(pixels.sum())).normal(pixels, 40).clip(0, 255).astype(np.uint8))


DAMAGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(4)),
    "darkness": lambda image: image.point(lambda level: level // 8),
    "noise": _noisy,
    "swapped channels": lambda image: Image.merge("RGB", image.split()[::-1]),
}


@dataclass(frozen=True)
class Served:
    scores: Scores
    truth: Integers

    @property
    def labels(self) -> Integers:
        return np.asarray(self.scores["probabilities"].argmax(1))

    @property
    def right(self) -> Flags:
        return np.asarray(self.labels == self.truth)

    @property
    def standing(self) -> Floats:
        """What a rule's threshold is compared with."""
        return self.scores["reliability"] * (1 - self.scores["unknown"])


def serve(runs: Runs, case: Case) -> dict[str, Served]:
    """The later images, the source's, and the later ones with each damage. `seen` is the job's own target, held out."""
    if not (kept := runs.folder(case) / "served.npz").exists():
        with written_aside(kept) as file:
            np.savez(file, allow_pickle=False, **dict(_served(runs, case)))
    parts: dict[str, Scores] = defaultdict(dict)
    for key, values in np.load(kept).items():
        parts[key.split("/")[0]][key.split("/")[1]] = values
    return {name: Served(scores, scores["truth"].astype(int)) for name, scores in parts.items()}


def _served(runs: Runs, case: Case) -> Iterator[tuple[str, np.ndarray]]:
    seen = replace(case, form="seen")
    run, student = runs.student(seen)
    outcome = Outcome.of(*runs.ensemble(seen), student.labels)
    outputs = outputs_of(student, outcome.trust(FITTED))
    graph = outputs_graph(outputs, student.encoder.width).SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=[CPU])
    cache = FeatureCache(runs.cache, student.encoder, bfloat16=has_bfloat16(run.device))
    job, names = replace(case, form="later").job(runs.data, runs.config)
    later, truth = Rows.of(job).target, true_labels(job, names)
    sets = {"later": (later, truth), "another domain": (run.rows.source[:500], run.rows.source_labels[:500])}
    for name in DAMAGES if case in DAMAGED else ():
        sets[name] = _damaged(later[:WINDOW], name, runs.work / "damaged" / case.target / name), truth[:WINDOW]
    for name, (images, labels) in sets.items():
        list(cache.fill(images, [ROUGH]))
        values = session.run(None, {"embedding": cache.read(images, ROUGH).cpu().numpy()})
        yield from ((f"{name}/{key}", each) for key, each in zip((*OUTPUTS, "truth"), (*values, labels), strict=True))
    yield "seen/probabilities", student.probabilities[len(run.rows.source) :]
    yield "seen/reliability", outputs.exemplars.held_out
    yield "seen/truth", outcome.truth


def _damaged(images: list[ImageRecord], damage: str, folder: Path) -> list[ImageRecord]:
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        DAMAGES[damage](Image.fromarray(decode_to_size(image.file, 224))).save(folder / f"{number:03}.bmp")
    return list(scan([folder], folder).images)


def rule_draws(seen: Served, later: Served, random: np.random.Generator) -> tuple[float, float, float]:
    """The share of draws in which the rule holds on the later images; what it accepts there; the most that could."""
    labels, scores = seen.labels.astype(str).tolist(), seen.scores["reliability"].tolist()
    held, shares = [], []
    for _ in range(DRAWS):
        drawn = random.permutation(len(labels))[:ANSWERS]
        finder = RuleFinder([], labels, scores, {int(at): str(seen.truth[at]) for at in drawn})
        accepted = later.standing >= finder.rule(ERROR).threshold
        held.append((accepted & ~later.right).sum() <= ERROR * accepted.sum())
        shares.append(accepted.mean())
    sets = (later.standing >= threshold for threshold in np.unique(later.standing.clip(EVERYTHING)))
    best = max((each.mean() for each in sets if (~later.right[each]).sum() <= ERROR * each.sum()), default=0)
    return float(np.mean(held)), float(np.mean(shares)), best


def reliability_scores(reliability: Floats, right: Flags) -> tuple[float, float]:
    """AUROC, if five labels are right and five wrong, and ECE."""
    is_mixed = min(right.sum(), (~right).sum()) >= 5
    return roc_auc_score(right, reliability) if is_mixed else np.nan, calibration_error(reliability, right)


def windows(seen: Served, served: Served, random: np.random.Generator, *, skewed: bool = False) -> list[Drift]:
    """With `skewed`, the true classes' shares are drawn at random, as far as the images go."""
    classes = seen.scores["probabilities"].shape[1]
    before, drifts = np.bincount(seen.labels, minlength=classes).tolist(), []
    for _ in range(DRAWS // 5 if len(served.truth) > WINDOW else 1):
        weights = (random.dirichlet([0.5] * classes) + 1e-9)[served.truth] if skewed else np.ones(len(served.truth))
        at = random.choice(len(weights), WINDOW, replace=skewed or len(weights) < WINDOW, p=weights / weights.sum())
        names = list(map(str, range(classes)))
        drifts.append(drift_of([""] * WINDOW, served.labels[at], served.scores["departure"][at], names, before))
    return drifts


def figures(runs: Runs, case: Case) -> dict[str, list[float]]:
    parts, random, whole = serve(runs, case), np.random.default_rng(0), runs.outcome(case)
    seen, later, same = parts.pop("seen"), parts.pop("later"), slice(-len(serve(runs, case)["later"].truth), None)
    drawn = partial(windows, seen, random=random)
    held, accepted, best = rule_draws(seen, later, random)
    served = reliability_scores(later.scores["reliability"], later.right)
    own = reliability_scores(whole.trust(FITTED).reliability[same], (whole.labels == whole.truth)[same])
    is_scored = not np.isnan(served[0] + own[0])
    harmful = [each for each in parts.values() if each.right.mean() <= later.right.mean() - 0.1]
    usual, skewed = drawn(later), drawn(later, skewed=True)
    return {
        "The teacher on the job's half": [Outcome.of(*runs.ensemble(replace(case, form="seen"))).accuracy()],
        "The teacher of a job that saw the later half, there": [np.mean((whole.teacher_labels == whole.truth)[same])],
        "The model on the later half": [later.right.mean()],
        "A rule for 5% error from 150 answers: draws in which it holds": [held],
        "The share that it accepts": [accepted],
        "The same for the best threshold in hindsight": [best],
        "AUROC of the served reliability": [served[0]] * is_scored,
        "AUROC of that of a job that saw those images": [own[0]] * is_scored,
        "ECE of the served reliability": [served[1]],
        "ECE of that of a job that saw those images": [own[1]],
        "Windows of 100 from the same target: either alarm": [d.images_changed or d.shares_changed for d in usual],
        "With other class shares: `images_changed`": [drift.images_changed for drift in skewed],
        "With other class shares: `shares_changed`": [drift.shares_changed for drift in skewed],
        "Where accuracy falls by 10 points or more: `images_changed`": [
            float(np.mean([drift.images_changed for drift in drawn(each)])) for each in harmful
        ],
    }


def main(data: Path, work: Path, cache: Path | None = None, only_field: bool = False) -> None:
    runs = Runs(data, work, cache or work / "cache", JobConfig())
    found = {case: figures(runs, case) for case in CASES if case in FIELD or not only_field}

    def mean(measure: str, cases: list[Case]) -> str:
        values = [value for case in cases if case in found for value in found[case][measure]]
        return f"{100 * np.mean(values):.1f}" + f" of {len(values)}" * ("falls" in measure)

    groups = {"Field": FIELD} if only_field else {"Field": FIELD, "Suite": SUITE, "Both": TUNED}
    rows = ([measure, *(mean(measure, cases) for cases in groups.values())] for measure in found[CASES[0]])
    print_table(["Measure, %", *groups], rows)


if __name__ == "__main__":
    typer.run(main)
