"""What the browser offers for download, from a result's folder."""

from datetime import date
from pathlib import Path
from typing import Literal, get_args

from acclimate.app.local.folder import Folder
from acclimate.app.local.scratch import scratch_folder
from acclimate.app.local.terminal import say
from acclimate.core.contract.result import Precision, converted_name
from acclimate.core.errors import AcclimateError
from acclimate.core.report import labelled
from acclimate.core.report.zipping import Members, zipped

Format = Literal["bundle", "sorted", "label-studio", "fiftyone", "fast", "int8", "fp16"]


def export(folder: Folder, kind: Format, out: Path, min_reliability: float, milliseconds: float | None) -> None:
    if kind not in get_args(Format):
        raise AcclimateError("invalid_request", f"'{kind}' is no format. Choose from: {', '.join(get_args(Format))}.")
    if milliseconds is not None and (kind != "fast" or not milliseconds > 0):
        raise AcclimateError("invalid_request", "A time for each image is above 0, and only for the format fast.")
    if out.exists():
        raise AcclimateError("out_taken", f"{out} exists already. Choose another --out.")
    with scratch_folder() as scratch, scratch_folder(out) as staging:
        if kind == "fast" or kind == "int8" or kind == "fp16":
            made = _converted(folder, kind, milliseconds, scratch, staging)
        else:
            members = _bundle(folder) if kind == "bundle" else _images(folder, kind, min_reliability, scratch)
            with (made := staging / "made.zip").open("wb") as file:
                file.writelines(zipped(members))
        out.parent.mkdir(parents=True, exist_ok=True)
        made.rename(out)


def _bundle(folder: Folder) -> Members:
    from acclimate.core.report import bundle

    source, target = (place.name for place in folder.record.places[:2])
    files = {name: folder.file(name) for name in ("model.onnx", "report.html")}
    day = date.fromtimestamp(files["report.html"].stat().st_mtime)
    return bundle.members(
        bundle.Origin(f"{source} → {target}" if folder.record.source else target, source, target, day),
        folder.version,
        files,
    )


def _images(folder: Folder, kind: labelled.Tool | Literal["sorted"], least: float, scratch: Path) -> Members:
    version, [target] = folder.version, folder.find(scratch, folder.target)
    images = labelled.labelled(version, {image.sha256: image.file for image in target.images}.__getitem__)
    if kind == "sorted":
        return labelled.sorted_members(labelled.reliable(images, least, with_unknown=True))
    return labelled.annotations(kind, images, version.names, folder.report.config.decoding)


def _converted(folder: Folder, precision: Precision, milliseconds: float | None, scratch: Path, staging: Path) -> Path:
    from acclimate.core.export.conversion import convert

    original, [target] = folder.file("model.onnx"), folder.find(scratch, folder.target)
    version = None if folder.version.is_old else folder.version
    made = convert(original, precision, target, staging, lambda _: None, version, milliseconds)
    found = f"It gives the same label on {made.agreement:.1%} of {made.images:,} target images"
    if made.withheld:
        raise AcclimateError("not_converted", f"{found}, so it was withheld.")
    say(f"{found}, at {made.speed:.1f} times the speed: {made.milliseconds:.0f} ms for an image.")
    if precision == "fast" and made.exported:
        say(f"It holds {made.exported.title}, in {'int8' if made.is_int8 else 'float32'}.")
    if milliseconds and (made.milliseconds or 0) > milliseconds:
        say(
            f"That misses the {milliseconds:g} ms that you asked for. `acclimate networks` lists the choices.", "yellow"
        )
    if right := made.accuracy:
        say(f"On the test images its accuracy is {right.value:.1%}, from {right.low:.1%} to {right.high:.1%}.")
    say(made.rule.promise if made.rule else "No goal is proved for this file, so it accepts nothing.")
    return staging / converted_name(precision)
