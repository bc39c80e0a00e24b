"""Later images join a model's evidence. Only they are embedded, by its own stored graphs, so no torch is needed.

They become further rows, and the networks stay as they are. So every earlier head, answer and position still holds.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import count
from pathlib import Path

import numpy as np
import onnx

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.arrivals import REASONS, UPLOADED, Arrival, Newcomer
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.data.streaming import ahead
from acclimate.core.export.neck import DEPARTURE_WIDTH
from acclimate.core.export.pieces import NECK, joined
from acclimate.core.inference.drift import LEAST_IMAGES, WINDOW, have_images_changed
from acclimate.core.inference.engine import Engine
from acclimate.core.learning.evidence import ABSENT, FACTS_FILE, Evidence, Images, append_images, network_file
from acclimate.core.learning.neck import CONSTANT
from acclimate.core.learning.neighbours import (
    LARGEST_SCENE,
    NEAR_DUPLICATE,
    STRICTER,
    Neighbourhood,
    centred_apart,
    directions,
    nearest,
)
from acclimate.core.measuring.sampling import set_aside, shares_set_aside
from acclimate.core.pipeline import SHOWN_NEIGHBOURS

DEPARTURES_FILE = "departures.npy"
"""For the drift test, it has a row for each image that has joined since the job."""
COMPARED = 10_000
"""A later image is compared with so many of the job's images, and so many of the latest that have joined."""
_BATCH = 16


def join(evidence: Evidence, newcomers: Sequence[Newcomer], out: Path, on_progress: Callable[[float], None]) -> None:
    """Write those files of the larger evidence that differ from the earlier one's into the folder `out`."""
    images, facts, networks = [each.image for each in newcomers], evidence.facts, len(evidence.facts.networks)
    done, passes = count(1), networks * len(images)
    for number in reversed(range(networks)):  # the first network's values place the images
        features, departures = _embed(evidence, number, images, out, lambda: on_progress(next(done) / passes))
        earlier, file = evidence.network(number).features, out / network_file(number, "features.npy")
        whole = np.lib.format.open_memmap(file, "w+", np.float32, (len(earlier) + len(images), earlier.shape[1]))
        whole[: len(earlier)], whole[len(earlier) :] = earlier, features
    if evidence.own < len(evidence):
        departures = np.vstack([np.load(evidence.file(DEPARTURES_FILE)), departures])
    np.save(out / DEPARTURES_FILE, departures)
    arrivals, numbers = _grouped(evidence, newcomers)
    append_images(out, evidence, _placed(evidence, newcomers, numbers, whole))
    larger = Evidence(out.joinpath)
    tested = _tested(
        arrivals, larger.arrivals[evidence.own :][fair := larger.is_fair[evidence.own :]], departures[fair]
    )
    changes = {"arrivals": tested, "joined": len(larger) - evidence.own}
    (out / FACTS_FILE).write_text(facts.model_copy(update=changes).model_dump_json(), encoding="utf-8")


def _embed(
    evidence: Evidence, number: int, images: Sequence[ImageRecord], folder: Path, on_image: Callable[[], None]
) -> tuple[Floats, Floats]:
    """Return the outputs of one network's neck, and the departures from the job's images."""
    widths = {NECK: evidence.network(number).features.shape[1], "departure": DEPARTURE_WIDTH}
    outputs = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", n]) for name, n in widths.items()]
    pieces = [evidence.file(network_file(number, part)) for part in ("backbone.pb", "neck.pb")]
    metadata = {**evidence.facts.networks[number].metadata, "classes": ()}
    with tempfile.NamedTemporaryFile(dir=folder, suffix=".onnx") as file:
        file.writelines(joined([*pieces, onnx.GraphProto(output=outputs).SerializeToString()], metadata)[1])
        file.flush()
        engine = Engine(Path(file.name))
    with engine:
        batches = pixel_batches([each.file for each in images], engine.model.size, _BATCH, engine.model.decoding)
        found = [np.empty((len(images), width), np.float32) for width in widths.values()]
        running = (engine.submit(pixels) for batch in batches for pixels in batch)
        for at, scores in enumerate(ahead(running, engine.queue_length)):
            found[0][at], found[1][at] = scores.values()
            on_image()
    return found[0], found[1]


def _grouped(evidence: Evidence, newcomers: Sequence[Newcomer]) -> tuple[list[Arrival], Integers]:
    """Return all arrivals, and each newcomer's number among them.

    An upload is one arrival. What model servers send gathers in one until that drifts, fills a drift test's window,
    or is a day old and has enough images for a test.
    """
    arrivals, numbers = list(evidence.facts.arrivals), []
    drawn = Counter(evidence.arrivals[evidence.is_fair].tolist())

    def takes(number: int, newcomer: Newcomer) -> bool:
        arrival = arrivals[number - 1]
        if arrival.is_adapted or arrival.is_served == (newcomer.reason in UPLOADED):
            return False
        if not arrival.is_served:
            return (arrival.name, arrival.at) == (newcomer.name, newcomer.at)
        is_recent = newcomer.at - arrival.at < timedelta(days=1)
        return (
            number == len(arrivals)
            and not arrival.starts_period
            and drawn[number] < (WINDOW if is_recent else LEAST_IMAGES)
        )

    for each in newcomers:
        if not (number := next((at for at in range(len(arrivals), 0, -1) if takes(at, each)), 0)):
            arrivals.append(Arrival(name=each.name, at=each.at, is_served=each.reason not in UPLOADED))
        numbers.append(number or len(arrivals))
        drawn[numbers[-1]] += each.reason == "sample"
    return arrivals, np.array(numbers)


def _tested(arrivals: list[Arrival], numbers: Integers, departures: Floats) -> list[Arrival]:
    """Return the arrivals, each new one tested for drift. `numbers` has the arrival of each row of `departures`."""
    tested, has_drifted = [], False
    for number, arrival in enumerate(arrivals, 1):
        if not arrival.is_adapted and len(own := departures[numbers == number]) >= LEAST_IMAGES:
            changed = have_images_changed(own)
            arrival = arrival.model_copy(update={"images_changed": changed, "starts_period": changed > has_drifted})
            has_drifted |= changed
        tested.append(arrival)
    return tested


def _placed(evidence: Evidence, newcomers: Sequence[Newcomer], arrivals: Integers, features: Floats) -> Images:
    """Find the newcomers' neighbours, and set test images aside among them. `features` are of all images.

    A near-duplicate of an earlier image joins that one's group, and so teaches or tests as that one does. If many
    of the newcomers seem to be such, they are only a usual kind of image, and a stricter threshold is taken.
    """
    first, hashes = len(evidence), [each.image.sha256 for each in newcomers]
    earlier = np.union1d(evidence.sample[:COMPARED], np.arange(evidence.own, first)[-COMPARED:])
    compared = np.vstack([features[earlier], features[first:]])[:, :CONSTANT]
    compared = directions(centred_apart(compared, np.r_[evidence.arrivals[earlier], arrivals]))
    cosines, closest = nearest(compared[: len(earlier)], SHOWN_NEIGHBOURS, own := compared[len(earlier) :])
    twins, known = earlier[closest[:, 0]], evidence.rows(hashes)
    least = next(each for each in (NEAR_DUPLICATE, *STRICTER) if np.mean(cosines[:, 0] > each) <= LARGEST_SCENE)
    is_twin = (cosines[:, 0] > least) | np.isin(hashes, list(known))
    twins[np.isin(hashes, list(known))] = [known[each][0] for each in hashes if each in known]
    scenes, reasons = Neighbourhood(own).scenes(hashes), [each.reason for each in newcomers]
    shares = shares_set_aside(reasons, arrivals)
    aside = set_aside(hashes, scenes, shares, ~is_twin & (shares > 0))
    ranks = np.full(len(hashes), ABSENT)
    ranks[aside.order] = len(evidence.tests) + np.arange(len(aside.order))
    return Images(
        paths=[each.image.path for each in newcomers],
        hashes=hashes,
        places=np.full(len(hashes), ABSENT),
        groups=np.where(is_twin, evidence.groups[twins], evidence.groups.max() + 1 + scenes),
        is_test=np.where(is_twin, evidence.is_test[twins] & (shares > 0), aside.is_test),
        is_trained=is_twin & evidence.is_trained[twins],
        test_ranks=ranks,
        source_neighbours=np.zeros((len(hashes), 0), int),
        target_neighbours=earlier[closest],
        votes={name: np.full(len(hashes), ABSENT) for name in evidence.votes},
        signals={name: [None] * len(hashes) for name in evidence.signals},
        arrivals=arrivals,
        reasons=np.array(list(map(REASONS.index, reasons))),
    )
