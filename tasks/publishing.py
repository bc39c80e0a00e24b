"""Recording a result: all of it in one transaction, or none of it."""

from itertools import islice
from pathlib import Path

from sqlalchemy import insert

from core.result import CANDIDATES_FILE, FIGURES_FILE, RESULT_FILES, read_predictions, read_report
from tasks.lifecycle import Attempt, move
from tasks.records import PredictionRow

_ROWS_AT_ONCE = 2000


def publish(attempt: Attempt, folder: Path) -> None:
    # Stored files are invisible until the job's row names them.
    names = (*RESULT_FILES, FIGURES_FILE, CANDIDATES_FILE)
    files = {name: attempt.workspace.storage.put(folder / name) for name in names}
    report = read_report(folder)
    rows = (
        dict(prediction, job_id=attempt.job_id, position=position)
        for position, prediction in enumerate(read_predictions(folder))
    )
    with attempt.transaction() as session:
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            session.execute(insert(PredictionRow).execution_options(render_nulls=True), batch)
        outcome = {"verdict": report.verdict, "estimated_accuracy": report.estimated_accuracy, "device": report.device}
        move(session, attempt.job_id, "succeeded", files=files, **outcome)
