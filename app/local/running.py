"""Reading a job's inputs from this machine, and running it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from acclimate.app.local.tables import GivenTable
from acclimate.app.local.terminal import console, list_skipped, progress_bars, read_images, say, with_flags
from acclimate.app.settings import load_settings
from acclimate.core.contract.checking import shares_of, slow_on_cpu
from acclimate.core.contract.classes import named_source, source_classes
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Epoch, Job, Progress, check_start, check_tables
from acclimate.core.data.check import check_data, decoding_for
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.layouts.reading import Layout, Reading
from acclimate.core.data.names import counted, quoted
from acclimate.core.data.sites import sites_of
from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache_limit import cache_in_use

_CLASSES_SHOWN = 50


@dataclass(frozen=True)
class Inputs:
    source: Path | None
    target: Path
    classes: Sequence[str]
    """For a job with no source. By default they are those that the present model or the labels have."""
    layout: Layout
    encoding: str | None
    source_labels: Path | None
    target_labels: GivenTable
    eval_labels: GivenTable
    baseline: GivenTable


def read_job(inputs: Inputs, config: JobConfig, scratch: Path) -> Job:
    if inputs.source and inputs.classes:
        raise AcclimateError("invalid_request", "A source names its own classes, so leave out --classes.")
    check_start(config, has_source=bool(inputs.source), has_baseline=inputs.baseline.table is not None)
    source, reading = _read_source(inputs.source, inputs, config, scratch) if inputs.source else (None, None)
    target = read_target(inputs.target, config, inputs.encoding, scratch)
    if not source:
        source = named_source(inputs.classes or inputs.baseline.classes(target) or inputs.target_labels.classes(target))
        say(f"There is no source. Classes: {quoted(source.classes, _CLASSES_SHOWN)}.")
        shares_of(config, source.classes)
    config = config.model_copy(update={"decoding": decoding_for(config.decoding, source.traits, target.traits)})
    findings = check_data(source, target, reading, config.image_size, config.decoding).warnings
    for finding in findings or ["No duplicates, small classes or unreadable files."]:
        say(f"Data check: {with_flags(finding)}", "yellow" if findings else None)
    classes = source_classes(source.classes)
    training = inputs.target_labels.labels(target, classes)
    scoring = inputs.eval_labels.labels(target, classes, scores=True)
    check_tables(training, scoring)
    baseline = inputs.baseline.baseline(target, source.classes, scratch)
    return Job(source, target, config, training, scoring, baseline=baseline)


def _read_source(place: Path, inputs: Inputs, config: JobConfig, scratch: Path) -> tuple[ImageSet, Reading]:
    limits = load_settings().limits
    with _concerning("Source"):
        scanned = read_images(place, scratch, limits, inputs.encoding, "source")
        source, reading = label_source(scanned, inputs.layout, inputs.source_labels, limits)
    say(f"Source: {reading.description}")
    counts = Counter(image.label for image in source.images)
    shown = ", ".join(f"{name} ({counts[name]:,})" for name in source.classes[:_CLASSES_SHOWN])
    say(f"Classes: {shown}{' and more' * (len(counts) > _CLASSES_SHOWN)}.")
    shares_of(config, source.classes)
    list_skipped(source.skipped)
    return source, reading


def read_target(place: Path, config: JobConfig, encoding: str | None, scratch: Path) -> ImageSet:
    with _concerning("Target"):
        target = read_images(place, scratch, load_settings().limits, encoding, "target")
    say(f"Target: {counted(len(target.images), 'image')}.")
    if config.site_level:
        sites = sorted(set(sites_of([image.path for image in target.images], config.site_level)))
        say(f"{counted(len(sites), 'site')}: {quoted(sites)}.")
    list_skipped(target.skipped)
    return target


def train(job: Job, out: Path) -> None:
    settings = load_settings()
    with cache_in_use(settings.cache, settings.cache_bytes), progress_bars() as bars:
        bar = bars.add_task("Starting", total=1)
        stage = None

        def show(event: Progress | Epoch) -> None:
            nonlocal stage
            if isinstance(event, Progress):
                if stage is None:
                    say(f"Device: {event.device}")
                    if event.device == "cpu" and (warning := slow_on_cpu(job.config)):
                        say(warning, "yellow")
                if event.stage != stage and not (console.is_terminal or console.is_jupyter):
                    say(f"{event.fraction:4.0%} {event.stage}")
                stage = event.stage
                bars.update(bar, description=stage, completed=event.fraction)

        # Importing torch takes seconds, so bad input is refused before it.
        from acclimate.core.pipeline.resuming import run_or_resume

        run_or_resume(job, out, settings.cache, show)


@contextmanager
def _concerning(side: str) -> Iterator[None]:
    try:
        yield
    except AcclimateError as error:
        raise AcclimateError(error.code, f"{side}: {error.message}") from None
