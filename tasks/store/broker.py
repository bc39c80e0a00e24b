"""The Celery queue. It carries the ids of jobs and images, and may lose or repeat them: SQL is the truth."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from celery import Celery
from celery.loaders.app import AppLoader
from kombu.connection import Connection
from pydantic import BaseModel

from acclimate.tasks.errors import Unreachable
from acclimate.tasks.store.circuit_breaker import CircuitBreaker

RUN_JOB = "acclimate.run_job"
EMBED = "acclimate.embed"
_SILENCE_SECONDS = 3
_UNREACHABLE = "broker_unreachable"

log = logging.getLogger(__name__)


class _Loader(AppLoader):
    """Keeps the current folder, which may hold a user's modules, off the import path. Celery would put it first."""

    def import_from_cwd(
        self, module: str, imp: Callable[..., Any] | None = None, package: str | None = None
    ) -> ModuleType:
        return self.import_module(module, package=package)  # type: ignore[no-any-return]


class Broker:
    def __init__(self, url: str, installation_id: str) -> None:
        self._name = f"acclimate-{installation_id}"
        self._breaker = CircuitBreaker(_UNREACHABLE)
        # An acknowledgement that fails to reach Redis would leave the worker waiting for ever, so none is sent there.
        redis_options: dict[str, int] = {"ack_emulation": False, "socket_keepalive": True}
        redis_options |= dict.fromkeys(("socket_connect_timeout", "socket_timeout"), _SILENCE_SECONDS)
        self.celery = Celery("acclimate", loader=_Loader, set_as_current=False, fixups=[])
        self.celery.conf.update(
            # Unlike broker_url, these two are not overridden by another project's CELERY_BROKER_URL.
            broker_read_url=url,
            broker_write_url=url,
            broker_transport_options=redis_options if url.startswith("redis") else {},
            broker_connection_max_retries=None,
            task_default_queue=self._name,
            task_acks_late=True,
            task_ignore_result=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
        )

    def queue(self, *, gpu: bool) -> str:
        """Return the queue's name. It includes the installation's id, so that several can share one broker."""
        return f"{self._name}-gpu" if gpu else self._name

    def send(self, job_id: str, *, gpu: bool) -> None:
        self._send(RUN_JOB, job_id, gpu=gpu)

    def send_shard(self, job_id: str, attempt: int, shard: BaseModel, *, gpu: bool) -> None:
        """Ask any free worker to embed some of a job's images."""
        self._send(EMBED, job_id, attempt, shard.model_dump(mode="json"), gpu=gpu)

    def forget_delivered(self) -> None:
        """Delete the delivered messages from a queue in SQL, which would otherwise keep them for ever."""
        with self._connection() as connection:
            if connection.transport.driver_type == "sql":
                channel: Any = connection.default_channel
                with channel.session as session:
                    session.query(channel.message_cls).filter_by(visible=False).delete()
                    session.commit()

    def check(self) -> None:
        with self._connection():
            pass

    def _send(self, task: str, job_id: str, *arguments: object, gpu: bool) -> None:
        try:
            with self._connection() as connection:
                options = {"queue": self.queue(gpu=gpu), "ignore_result": True, "retry": False}
                self.celery.send_task(task, [job_id, *arguments], connection=connection, **options)
        except Unreachable as error:
            log.warning("job=%s did not reach the broker. A worker will send it again. (%s)", job_id, error)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """Yield a new connection. It fails at once if the broker is down, where Celery's own would keep trying."""
        with self._breaker.guard():
            try:
                with self.celery.connection_for_write() as connection:
                    yield connection.ensure_connection(max_retries=0)
            except Exception as error:  # each transport has its own exceptions
                raise Unreachable(_UNREACHABLE, f"The broker does not answer: {error}") from error
