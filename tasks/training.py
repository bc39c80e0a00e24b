"""The fresh process that trains one job: `python -P -m tasks.training FOLDER CACHE`.

It sees neither the database nor the storage, so only its worker can record anything.
"""

import os
import sys
import traceback
from pathlib import Path

from tasks.errors import explain
from tasks.messages import EVENT, EVENTS_FILE, JOB, JOB_FILE, OUT_FOLDER, Event
from tasks.parent import when_parent_leaves


def train(folder: Path, cache: Path) -> int:
    with (folder / EVENTS_FILE).open("ab", buffering=0) as events:

        def tell(event: Event) -> None:
            events.write(EVENT.dump_json(event) + b"\n")

        try:
            from core.pipeline import run_job  # here, so that a broken torch is reported like any other failure

            run_job(JOB.validate_json((folder / JOB_FILE).read_bytes()), folder / OUT_FOLDER, cache, tell)
        except Exception as error:
            traceback.print_exc()
            tell(explain(error))
            return 1
    return 0


if __name__ == "__main__":
    when_parent_leaves(lambda: os._exit(1))
    sys.exit(train(*map(Path, sys.argv[1:])))
