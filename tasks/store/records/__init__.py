"""The SQL tables. A change here needs a revision in `migrations/versions`."""

from acclimate.tasks.store.records.accounts import (
    SHARED,
    AccountRow,
    CredentialKind,
    CredentialRow,
    LoginAttemptRow,
    MemberRow,
    Owned,
    ProjectRow,
)
from acclimate.tasks.store.records.answers import AnswerRow, AnswerTableRow, BatchPurpose, BatchRow, Dealing, Purpose
from acclimate.tasks.store.records.arrivals import LaterImageRow, ServerTokenRow
from acclimate.tasks.store.records.base import Base
from acclimate.tasks.store.records.datasets import (
    BackboneRow,
    DatasetKind,
    DatasetRow,
    DatasetStatus,
    ImageRow,
    PartRow,
    SnapshotRow,
    TableRow,
)
from acclimate.tasks.store.records.installation import HoldingRow, InstallationRow, WorkerRow
from acclimate.tasks.store.records.jobs import EpochRow, JobRow, JobStatus
from acclimate.tasks.store.records.models import EvidenceRow, ModelRow, OldPredictionRow, VersionRow
from acclimate.tasks.store.records.shards import ShardRow
