"""`acclimate check-storage` and `acclimate backup`."""

from collections.abc import Iterable
from pathlib import Path

from acclimate.app.local.scratch import scratch_folder
from acclimate.app.local.terminal import printable, say
from acclimate.app.settings import load_settings
from acclimate.core.data.names import counted
from acclimate.core.errors import AcclimateError
from acclimate.tasks.store.backup import back_up
from acclimate.tasks.store.checking import Finding, check


def check_storage() -> None:
    say(f"Checked {_count_or_raise(check(load_settings().workspace()))}, and found no damage.")


def backup(out: Path) -> None:
    if out.exists():
        raise AcclimateError("out_taken", f"{out} exists already. Choose a new folder.")
    with scratch_folder(out) as staging:
        staging.chmod(0o700)  # it will hold every project's images, and the passwords' hashes
        files = back_up(load_settings().workspace(), staging)
        out.parent.mkdir(parents=True, exist_ok=True)
        staging.rename(out)
    say(f"Wrote the backup to {out}")
    say(f"It has the database and {_count_or_raise(files)}.")


def _count_or_raise(files: Iterable[tuple[str, list[Finding]]]) -> str:
    """Return the number of files in words. If any is damaged, print each place where it is missed, and raise."""
    total = damaged = 0
    for sha256, findings in files:
        total, damaged = total + 1, damaged + bool(findings)
        for holder, name, advice in findings:
            print(printable(f"{holder}: {name} is damaged or missing. {advice} It is stored as {sha256[:2]}/{sha256}"))
    if damaged:
        raise AcclimateError("damaged_file", f"Damaged or missing: {damaged:,} of {counted(total, 'stored file')}.")
    return counted(total, "stored file")
