"""Models, their versions, and the evidence that both are made from."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, declared_attr, mapped_column, relationship

from acclimate.core.contract.classes import Class
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.goals import Accuracy, Goal, Rule, Try
from acclimate.core.contract.result import Verdict
from acclimate.tasks.store.columns import Document
from acclimate.tasks.store.records.accounts import Owned
from acclimate.tasks.store.records.base import ID, WORD, Base
from acclimate.tasks.store.records.datasets import DatasetRow


class Domains:
    """The columns of a table that refers to a source and a target data set."""

    source_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))
    target_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))

    @declared_attr
    def source(cls) -> Mapped[DatasetRow]:
        return relationship(foreign_keys=cls.source_id)

    @declared_attr
    def target(cls) -> Mapped[DatasetRow]:
        return relationship(foreign_keys=cls.target_id)


class Adaptation(Domains):
    """The columns that say what a job adapts. Its evidence keeps a copy, since the job can be deleted."""

    source_snapshot_id: Mapped[str] = mapped_column(ForeignKey("snapshots.id"))
    target_snapshot_id: Mapped[str] = mapped_column(ForeignKey("snapshots.id"))
    config: Mapped[JobConfig] = mapped_column(Document(JobConfig))
    earlier: Mapped[list[str] | None] = mapped_column(Document(list[str]))
    """The paths of the images that came along from an earlier target."""

    def adaptation(self) -> dict[str, object]:
        names = ("source_id", "target_id", "source_snapshot_id", "target_snapshot_id", "config", "earlier")
        return {name: getattr(self, name) for name in (*names, "project_id")}


class EvidenceRow(Adaptation, Owned):
    """The stored files of one evidence. The row stays for as long as a model or a version uses it."""

    __tablename__ = "evidence"

    files: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]), default=dict)
    """Name → SHA-256."""
    old_files: Mapped[dict[str, str] | None] = mapped_column(Document(dict[str, str]))
    """A result of release 0.1.0 or 0.2.0, from which `files` are made when they are first needed."""


class OldPredictionRow(Base):
    """A prediction that release 0.1.0 kept in SQL, as one line of the predictions file of release 0.2.0."""

    __tablename__ = "old_predictions"

    evidence_id: Mapped[str] = mapped_column(ForeignKey("evidence.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    line: Mapped[str]


class ModelRow(Domains, Owned):
    __tablename__ = "models"

    name: Mapped[str]
    classes: Mapped[list[Class]] = mapped_column(Document(list[Class]))
    goal: Mapped[Goal | None] = mapped_column(Document(Goal))
    tries: Mapped[list[Try]] = mapped_column(Document(list[Try]), default=list)
    milliseconds: Mapped[float | None]
    """The time for an image that its user wishes for."""
    evidence_id: Mapped[str | None] = mapped_column(ForeignKey("evidence.id"))
    """The draft's. It is None until the first job has succeeded."""
    last_number: Mapped[int] = mapped_column(default=0)
    """A deleted version's number is not given again."""
    live_version: Mapped[str | None] = mapped_column(ID)
    earlier_live: Mapped[list[str] | None] = mapped_column(Document(list[str]))
    """The versions that were live before it, the latest last."""
    checked_version: Mapped[str | None] = mapped_column(ID)
    """The one that the latest check froze."""


class VersionRow(Owned):
    """A saved version of a model. A version that is a job's result has the job's id."""

    __tablename__ = "versions"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), index=True)
    number: Mapped[int]
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("versions.id", ondelete="SET NULL"))
    evidence_id: Mapped[str] = mapped_column(ForeignKey("evidence.id"))
    later_evidence_id: Mapped[str | None] = mapped_column(ID)
    """Its own evidence with the images that have joined that since. Its head labels those too."""
    name: Mapped[str | None]
    origin: Mapped[str | None] = mapped_column(WORD)
    fingerprint: Mapped[str | None] = mapped_column(ID)
    files: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]))
    """Name → SHA-256. A download is added when it is first asked for, and never changes after that."""
    verdict: Mapped[Verdict | None] = mapped_column(WORD)
    estimated_accuracy: Mapped[Accuracy | None] = mapped_column(Document(Accuracy))
    rule: Mapped[Rule | None] = mapped_column(Document(Rule))

    model: Mapped[ModelRow] = relationship()
    evidence: Mapped[EvidenceRow] = relationship()
