"""The Celery queue. It carries job ids only, and may lose or repeat them: SQL is the truth."""

import logging
from collections.abc import Callable
from types import ModuleType
from typing import Any

from celery import Celery
from celery.loaders.app import AppLoader

RUN_JOB = "acclimate.run_job"
_WEEK = 7 * 24 * 3600

log = logging.getLogger(__name__)


class _Loader(AppLoader):
    """Celery's own loader puts the current folder first on the import path, where a user's modules may be."""

    def import_from_cwd(
        self, module: str, imp: Callable[..., Any] | None = None, package: str | None = None
    ) -> ModuleType:
        return self.import_module(module, package=package)  # type: ignore[no-any-return]


def celery_app(url: str) -> Celery:
    app = Celery("acclimate", loader=_Loader, set_as_current=False, fixups=[])
    app.conf.update(
        # Unlike broker_url, these two are not overridden by another project's CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        # Redis hands a message out again after this long, even while its job runs.
        broker_transport_options={"visibility_timeout": _WEEK} if url.startswith("redis") else {},
        broker_connection_max_retries=None,
        task_default_queue="acclimate",
        task_acks_late=True,
        task_ignore_result=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
    )
    return app


def send(app: Celery, job_id: str) -> None:
    try:
        app.send_task(RUN_JOB, [job_id], ignore_result=True, retry=False)
    except Exception:  # each transport has its own exceptions
        log.warning("Job %s did not reach the broker. An idle worker will send it again.", job_id, exc_info=True)
