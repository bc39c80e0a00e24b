"""What the browser offers for download, from a result's folder."""

import shutil
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Literal, get_args

from acclimate.app.local.folder import STATE, Record
from acclimate.app.local.running import scratch_folder
from acclimate.app.local.terminal import say
from acclimate.core.contract.job import Job
from acclimate.core.contract.result import PORTABLE_FILE, converted_name, read_predictions, read_report
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.errors import AcclimateError
from acclimate.core.files import written_aside

Format = Literal["bundle", "sorted", "label-studio", "fiftyone", "int8", "fp16"]


def export(folder: Path, job_of: Callable[[Path], Job], kind: Format, out: Path, min_reliability: float) -> None:
    """`job_of` finds the result's images, with a scratch folder."""
    from acclimate.core.export.conversion import convert
    from acclimate.tasks.downloads import annotations, bundle, sorted_target
    from acclimate.tasks.downloads.zipping import Members, zipped

    if kind not in get_args(Format):
        raise AcclimateError("invalid_request", f"'{kind}' is no format. Choose from: {', '.join(get_args(Format))}.")
    if out.exists():
        raise AcclimateError("out_taken", f"{out} exists already. Choose another --out.")
    report, record = read_report(folder), Record.read(folder)
    members: Members
    with scratch_folder() as scratch, written_aside(out) as aside:
        if kind == "int8" or kind == "fp16":
            made = convert(folder / "model.onnx", kind, job_of(scratch).target, scratch, lambda _: None)
            found = f"It gives the same label on {made.agreement:.1%} of {made.images:,} target images"
            if made.withheld:
                raise AcclimateError("not_converted", f"{found}, so it was withheld.")
            say(f"{found}, at {made.speed:.1f} times the speed.")
            shutil.move(scratch / converted_name(kind), aside)
            return
        if kind == "bundle":
            files = {name: folder / name for name in ("model.onnx", PORTABLE_FILE, "report.html")}
            day = date.fromtimestamp((folder / "report.json").stat().st_mtime)
            members = bundle.members(bundle.Origin(record.places[0].name, record.places[1].name, day), report, files)
        else:
            places = {image.sha256: image.file for image in job_of(scratch).target.images}
            images = [
                annotations.Labelled(ImageRecord(p.path, p.sha256, places[p.sha256], p.label), p.reliability, p.unknown)
                for p in read_predictions(folder / STATE)
            ]
            classes = [each.name for each in report.classes]
            if kind == "sorted":
                members = sorted_target.members(sorted_target.reliable(images, min_reliability, with_unknown=True))
            else:
                members = annotations.FORMATS[kind](images, classes)
        with aside.open("wb") as file:
            file.writelines(zipped(members))
