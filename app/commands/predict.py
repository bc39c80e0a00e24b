"""`acclimate predict`, `monitor` and `explain`."""

import json
from pathlib import Path
from tempfile import TemporaryFile

from acclimate.app.local import models
from acclimate.app.local.terminal import list_skipped, progress_bar, say
from acclimate.core.data.images.decode import decode
from acclimate.core.data.names import counted
from acclimate.core.data.tables.writing import write_table
from acclimate.core.errors import AcclimateError
from acclimate.core.files import atomic_write
from acclimate.core.inference.engine import Engine
from acclimate.core.inference.predicting import Predicting


def run(model_file: Path, place: Path, out: Path, encoding: str | None, *, as_json: bool) -> None:
    _check_out(out, model_file, place)
    out.parent.mkdir(parents=True, exist_ok=True)
    # The rows wait in a file with no name, so a run that is killed leaves nothing.
    with Engine(model_file) as engine, progress_bar("Labelling") as on_progress, TemporaryFile(dir=out.parent) as rows:
        predicting = Predicting(engine, place, encoding, on_progress)
        rows.writelines(f"{json.dumps(list(row.values()))}\n".encode() for row in predicting)
        rows.seek(0)
        write_table(out, predicting.columns, map(json.loads, rows))
    list_skipped(predicting.skipped)
    if predicting.warning:
        say(f"Warning: {predicting.warning}", "yellow")
    say(f"Wrote the labels of {counted(predicting.images, 'image')} to {out}. They ran on {engine.model.provider}.")
    if as_json:
        drift, skipped = predicting.drift, list(map(vars, predicting.skipped))
        facts = {"images": predicting.images, "model_version": engine.model.version, "skipped": skipped}
        print(json.dumps(facts | {"drift": drift and drift.model_dump()}, indent=2))


def monitor(model_file: Path, place: Path, encoding: str | None, *, as_json: bool) -> None:
    drift = models.monitor(model_file, place, encoding=encoding)
    if as_json:
        print(drift.model_dump_json(indent=2))
    say(drift.message, "yellow" if drift.images_changed or drift.shares_changed else None)
    for path in drift.examples:
        say(f"See {path}")
    if drift.images_changed:
        say(f"To do so and keep your answers: acclimate readapt RESULT {place} --out NEW")


def explain(model_file: Path, image: Path, out: Path, class_name: str | None) -> None:
    from acclimate.core.inference.explaining import Explainer  # `predict` need not wait for onnx to load

    _check_out(out, model_file, image)
    explainer = Explainer(model_file)
    heat_map = explainer.explain(decode(image, explainer.decoding), class_name)
    with atomic_write(out) as scratch:
        scratch.write_bytes(heat_map.png())
    say(f"The label is '{heat_map.label}'. Wrote the heat map for '{heat_map.class_name}' to {out}.")


def _check_out(out: Path, *inputs: Path) -> None:
    if out.exists() and any(each.exists() and out.samefile(each) for each in inputs):
        raise AcclimateError("out_taken", f"--out would overwrite {out}, which is an input.")
