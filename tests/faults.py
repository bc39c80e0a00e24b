"""Runs jobs on two workers through random kills, and checks that each ends as if nothing had happened.

python -m tests.faults {sqlite,cluster} [--jobs 20] [--kills 30] [--shared-kills 7] [--seed 0]
"""

import argparse
import os
import random
import re
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import psutil
from sqlalchemy import select
from threadpoolctl import threadpool_limits

from acclimate.core.contract.classes import source_classes
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.draft import learn
from acclimate.core.learning.evidence import Evidence
from acclimate.core.report.writing import WRITERS
from acclimate.tasks.datasets import ingest, snapshots
from acclimate.tasks.datasets.datasets import ready_snapshot_id
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.jobs import backbones, jobs
from acclimate.tasks.store.records import JobRow, ShardRow, SnapshotRow, WorkerRow
from acclimate.tasks.store.workspace import Workspace
from tests import samples
from tests.app.running import ACCLIMATE, environment
from tests.services import PostgreSQL, Redis, SeaweedFS, kill_tree
from tests.tasks.waiting import until

KINDS = ("training", "worker", "server", "broker", "database")
SETTINGS = (
    {"method": "utep", "steps": 120},
    {"method": "seebs+", "depth": "top", "steps": 60, "batch_size": 8},
    {"method": "auto", "steps": 300},
    {"method": "transpar+utep", "steps": 1000},
)
SHARED_KINDS = ("helper", "owner's process", "helper's process", "broker", "storage", "database", "owner")
"""While two workers embed for one job. Its owner is the worker that claimed it."""
SLOW_TO_EMBED = {"method": "source-only", "steps": 20, "image_size": 384}
TINY_ONLY = {"quality": "quick", "device": "cpu"}
"""Any other quality would bring in the real backbones, to judge."""
_tables = []
"""What an undisturbed job predicts with each of `SETTINGS`. Every run has the same images and weights."""


class Installation:
    """Those of a server and two workers that `names` has. With `servers`, they share no disk."""

    def __init__(self, folder, servers, silence, names):
        self._silence, self._names, self._workers = silence, names, [name for name in names if name != "server"]
        self.folder, self._servers, self._processes, self._held = folder, servers, {}, []
        self._urls = {f"{role}_url": server.new_url() for role, server in servers.items()}
        self.workspace = Workspace(self._home("server"), **self._urls)

    def __enter__(self):
        for name in self._names:
            self._start(name)
        return self

    def __exit__(self, *_):
        for process in self._processes.values():
            kill_tree(process)
        self.workspace.engine.dispose()

    def trainings(self, names=None):
        with suppress(psutil.NoSuchProcess):
            workers = [self._processes[name].pid for name in names or self._workers]
            family = [each for worker in workers for each in psutil.Process(worker).children(recursive=True)]
            servers = {each.pid for each in family if each.ppid() in workers}
            return [each for each in family if each.ppid() in servers]

    def sharing(self, job_id):
        """Return the workers' names by role, whether a helper has shards to embed, and how many are stored."""
        names = {str(process.pid): name for name, process in self._processes.items()}
        with self.workspace.transaction() as session:
            job = session.get_one(JobRow, job_id)
            sizes = [len(each) for each in session.scalars(select(ShardRow.images).filter_by(dataset_id=job.target_id))]
            alive = {row.id: names.get(row.name.rpartition(":")[2]) for row in session.scalars(select(WorkerRow))}
            left = session.get_one(SnapshotRow, job.target_snapshot_id).images - sum(sizes)
        assert not job.finished_at, job.error or "The job ended before its kills did."
        owner = alive.get(job.worker_id) if job.status == "running" else None
        roles = {"owner": owner, "helper": "second" if owner == "first" else "first"}
        has_work = owner and job.stage.startswith("Looking at the target") and left > max(sizes, default=0)
        return roles, has_work, len(sizes)

    def strike_while_sharing(self, kind, job_id, draw):
        """Once the helper has stored another shard. The owner is held meanwhile, or it might do them all alone."""
        counts = []

        def has_helped():
            self.revive()
            roles, has_work, stored = self.sharing(job_id)
            self._hold(roles["owner"] if has_work else None)
            counts[:] = [*counts, stored] if has_work else []
            return has_work and stored > counts[0] and self.trainings([roles["helper"]]) and roles

        roles, (role, _, process) = until(has_helped, 900), kind.partition("'s ")
        if process:
            self.strike("training", draw, self.trainings([roles[role]]))
        elif role in roles:
            self._restart(roles[role])
        elif self._servers or role != "storage":
            self.strike(role, draw, [])
        self._hold(None)

    def _hold(self, name):
        held = (self.trainings([name]) or []) if name else []
        for process in {*self._held, *held}:
            with suppress(psutil.NoSuchProcess):
                process.suspend() if process in held else process.resume()
        self._held = held

    def strike(self, kind, draw, trainings):
        if kind == "training":
            with suppress(psutil.NoSuchProcess):
                draw.choice(trainings).kill()
        elif kind in ("worker", "server"):
            self._restart(draw.choice(self._workers) if kind == "worker" else kind)
        elif self._servers:
            self._servers[kind].kill()
            time.sleep(draw.uniform(0.1, 0.8) * self._silence)
            self._servers[kind].start()
        elif kind == "broker":  # with SQLite it is a file, so lose its messages
            with closing(sqlite3.connect(self._home("server") / "queue.db", timeout=60)) as queue, queue:
                queue.execute("DELETE FROM kombu_message")
        else:  # and the database runs within its users
            self._restart(*self._processes)

    def revive(self):
        """What a service manager does for a process that started while the database was down."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                self._start(name)

    def _restart(self, *names):
        for name in names:
            self._processes[name].kill()
            self._processes[name].wait()
        self.revive()

    def _home(self, name):
        return self.folder / (name if self._servers else "home")

    def _start(self, name):
        command = ["serve", "--port", "0", "--no-worker"] if name == "server" else ["worker"]
        settings = {f"ACCLIMATE_{key.upper()}": url for key, url in self._urls.items()}
        variables = environment(self._home(name), **settings, ACCLIMATE_SILENCE_SECONDS=str(self._silence))
        with (self.folder / "log").open("ab") as log:
            self._processes[name] = subprocess.Popen([ACCLIMATE, *command], env=variables, stdout=log, stderr=log)


def undisturbed(workspace, domains, config, folder):
    from acclimate.core.pipeline.job import run_job

    source, target = (
        snapshots.load(workspace, ready_snapshot_id(workspace, id_, kind)) for kind, id_ in domains.items()
    )
    for image in source.images + target.images:
        workspace.storage.fetch(image.sha256)
    out = Path(tempfile.mkdtemp(dir=folder))
    job = Job(source, target, config.model_copy(update={"backbone": str(folder / "vit")}))
    run_job(job, out, samples.share_traces(out), lambda _: None)
    WRITERS["predictions.csv"](
        learn(Evidence(out.joinpath), source_classes(source.classes), []), out / "predictions.csv"
    )
    return (out / "predictions.csv").read_text()


def add_domains(workspace, folder, per_class):
    return {
        kind: ingest.add_folder(workspace, samples.write_domain(folder / kind, count, seed, haze), kind, kind).id
        for kind, count, seed, haze in (("source", 12, 1, 0), ("target", per_class, 2, 60))
    }


def add_backbone(workspace, folder):
    samples.write_transformer(folder / "vit")
    with ExitStack() as stack:
        files = {file.name: stack.enter_context(file.open("rb")) for file in (folder / "vit").iterdir()}
        return backbones.add(workspace, files).backbone


def submit(workspace, folder, backbone, count):
    """Return each job's id with the table that it must end in, confidences and signals included."""
    domains = add_domains(workspace, folder, 12)
    configs = [JobConfig(backbone=backbone, image_size=32, **TINY_ONLY, **each) for each in SETTINGS[:count]]
    _tables.extend(undisturbed(workspace, domains, config, folder) for config in configs[len(_tables) :])
    return {
        jobs.submit(workspace, *domains.values(), configs[at % len(configs)]).id: _tables[at % len(configs)]
        for at in range(count)
    }


def share_through(kinds, installation, backbone, draw):
    """Strike while the workers embed one job together. Return it as `submit` does."""
    workspace, folder = installation.workspace, installation.folder
    domains = add_domains(workspace, folder / "shared", max(30, 15 * len(kinds) * (len(kinds) - 1)))
    config = JobConfig(backbone=backbone, **TINY_ONLY, **SLOW_TO_EMBED)
    table, job = undisturbed(workspace, domains, config, folder), jobs.submit(workspace, *domains.values(), config)
    for kind in kinds:
        installation.strike_while_sharing(kind, job.id, draw)
    return {job.id: table}


def run(folder, servers, job_count, kinds, seed, shared_kinds=(), silence=10, names=("server", "first", "second")):
    """Strike with each of `kinds`, and count them. Each falls when the jobs have come a random part of their way."""
    draw, installation = random.Random(seed), Installation(folder, servers, silence, names)
    workspace = installation.workspace
    backbone, kinds = add_backbone(workspace, folder), list(kinds)
    draw.shuffle(kinds)

    def progress():
        installation.revive()
        with suppress(AcclimateError):
            views = jobs.browse(workspace, limit=None).items
            assert not [view.error for view in views if view.error]
            return sum(1 if view.finished_at else 0.99 * view.progress for view in views) / len(views)
        return 0

    def is_busy_past(moment):
        """Should the jobs end before the kills do, one more is queued."""
        if (done := progress()) == 1:
            first = jobs.get(workspace, next(iter(expected)))
            expected[jobs.submit(workspace, first.source_id, first.target_id, first.config).id] = expected[first.id]
        return moment <= done < 1 and installation.trainings()

    with installation:
        shared = share_through(shared_kinds, installation, backbone, draw) if shared_kinds else {}
        expected = submit(workspace, folder, backbone, job_count) | shared
        for kind, moment in zip(kinds, sorted(draw.uniform(0.02, 0.6) for _ in kinds), strict=True):
            installation.strike(kind, draw, until(partial(is_busy_past, moment), 900))
        until(lambda: progress() == 1, 600 + 120 * job_count)
        successes = Counter(re.findall(r"job=(\w+) succeeded", (folder / "log").read_text()))
        assert max(successes.values()) == 1
        for job_id, table in expected.items():
            assert result_file(workspace, job_id, "predictions.csv").read_text() == table
            assert jobs.get(workspace, job_id).version == 1
    return Counter(kinds + [f"{kind} while sharing" for kind in shared_kinds])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setup", choices=["sqlite", "cluster"], help="cluster is PostgreSQL, Redis and SeaweedFS")
    for name, default in (("--jobs", 20), ("--kills", 30), ("--shared-kills", len(SHARED_KINDS)), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "AWS_EC2_METADATA_DISABLED": "true"}
    threadpool_limits(1)  # numpy and SciPy are loaded already, and must compute as they do in the workers
    folder = Path(tempfile.mkdtemp(prefix="acclimate-faults-"))
    print(f"The log is {folder / 'log'}", flush=True)
    kinds = {"database": PostgreSQL, "broker": Redis, "storage": SeaweedFS} if options.setup == "cluster" else {}
    with ExitStack() as stack:
        servers = {role: stack.enter_context(kind()) for role, kind in kinds.items()}
        kinds, shared = islice(cycle(KINDS), options.kills), list(islice(cycle(SHARED_KINDS), options.shared_kills))
        kills = run(folder, servers, options.jobs, kinds, options.seed, shared)
    attempts = len(re.findall(r"attempt \d+ starts", (folder / "log").read_text()))
    print(f"All jobs ended as undisturbed ones do, in {attempts} attempts, through {dict(kills)}")


if __name__ == "__main__":
    main()
