"""The SQL tables. A change here needs a revision in `migrations/versions`."""

from tasks.store.records.accounts import AccountRow, CredentialKind, CredentialRow, LoginAttemptRow
from tasks.store.records.answers import AnswerRow, BatchPurpose, BatchRow, Dealing, Draw, ReviewKind, ReviewRow
from tasks.store.records.base import Base
from tasks.store.records.datasets import (
    BackboneRow,
    DatasetKind,
    DatasetRow,
    DatasetStatus,
    ImageRow,
    PartRow,
    SnapshotRow,
    TableRow,
)
from tasks.store.records.installation import HoldingRow, InstallationRow, WorkerRow
from tasks.store.records.jobs import EpochRow, JobRow, JobStatus
from tasks.store.records.predictions import PredictionRow
from tasks.store.records.shards import ShardRow

__all__ = [
    "AccountRow",
    "AnswerRow",
    "BackboneRow",
    "Base",
    "BatchPurpose",
    "BatchRow",
    "CredentialKind",
    "CredentialRow",
    "DatasetKind",
    "DatasetRow",
    "DatasetStatus",
    "Dealing",
    "Draw",
    "EpochRow",
    "HoldingRow",
    "ImageRow",
    "InstallationRow",
    "JobRow",
    "JobStatus",
    "LoginAttemptRow",
    "PartRow",
    "PredictionRow",
    "ReviewKind",
    "ReviewRow",
    "ShardRow",
    "SnapshotRow",
    "TableRow",
    "WorkerRow",
]
