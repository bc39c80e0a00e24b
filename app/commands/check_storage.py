"""`acclimate check-storage`."""

from acclimate.app.local.terminal import printable, say
from acclimate.app.settings import load_settings
from acclimate.core.data.names import counted
from acclimate.core.errors import AcclimateError
from acclimate.tasks.store.checking import check


def run() -> None:
    total = damaged = 0
    for sha256, findings in check(load_settings().workspace()):
        total, damaged = total + 1, damaged + bool(findings)
        for holder, name, advice in findings:
            print(printable(f"{holder}: {name} is damaged or missing. {advice} It is stored as {sha256[:2]}/{sha256}"))
    if damaged:
        raise AcclimateError("damaged_file", f"Damaged or missing: {damaged:,} of {counted(total, 'stored file')}.")
    say(f"Checked {counted(total, 'stored file')}, and found no damage.")
