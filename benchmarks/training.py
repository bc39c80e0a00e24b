"""The views that a job's own method trains on, without the rest of the job."""

from dataclasses import replace
from pathlib import Path

from acclimate.core.contract.job import Job
from acclimate.core.features.views import Views
from acclimate.core.pipeline.embedding import Need
from acclimate.core.pipeline.run import Run


def views_of(job: Job, cache: Path) -> Views:
    """Return a view of each of the job's rows, even of a source so large that the job itself would read only a part."""
    alone = job.config.model_copy(update={"quality": "quick", "whole_source": True})  # no judge is loaded
    run = Run(replace(job, config=alone), cache, lambda _: None)
    embedder, need = run.embedders[run.encoders[0]], Need(is_exact=True, for_methods=True)
    return embedder.cached_views(need) if job.config.depth == "frozen" else embedder.live_views()
