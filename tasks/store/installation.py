"""What ties a database to its storage, so that no process mixes two installations."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from acclimate.core.errors import AcclimateError
from acclimate.tasks.store.records import InstallationRow
from acclimate.tasks.store.storage import Storage


def lock(session: Session) -> None:
    """Take the installation-wide lock. Any other transaction that calls this waits until this one ends."""
    session.execute(update(InstallationRow).values(created_at=InstallationRow.created_at))


def identify(session: Session, storage: Storage) -> str:
    """Return the installation's id. A new database marks an empty storage as its own."""
    if not session.scalar(select(InstallationRow.has_storage)):  # no later start makes others wait for the storage
        lock(session)
    installation, mark = session.scalars(select(InstallationRow)).one(), storage.read_mark()
    if mark is None and not installation.has_storage:
        storage.write_mark(installation.id)
    elif mark != installation.id:
        cause = "belongs to another database" if mark else "is not the one that this database has used"
        raise AcclimateError(
            "other_installation",
            f"The storage {cause}. Give this machine the same ACCLIMATE_DATABASE_URL and ACCLIMATE_STORAGE_URL as "
            "the server. After a move or a restore, copy the whole storage, with its file named installation.",
        )
    installation.has_storage = True
    return installation.id
