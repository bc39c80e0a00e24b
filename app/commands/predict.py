"""`acclimate predict`."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from app.commands.terminal import list_skipped, progress_bars, read_images, say
from app.settings import load_settings
from core.data.decode import pixel_batches
from core.data.imageset import ImageSet
from core.data.names import counted
from core.data.tables import write_table
from core.errors import AcclimateError
from core.inference.model import Model

_BATCH = 16


def run(model_file: Path, place: Path, out: Path, encoding: str | None) -> None:
    if out.resolve() in (model_file.resolve(), place.resolve()):
        raise AcclimateError("out_taken", f"--out would overwrite {out}, which is an input.")
    model = Model(model_file)
    with TemporaryDirectory() as scratch:
        images = read_images(place, Path(scratch), load_settings().limits, encoding, "images")
        write_table(out, ("path", "label", "confidence"), _rows(model, images))
    list_skipped(images.skipped)
    say(f"Wrote the labels of {counted(len(images.images), 'image')} to {out}")


def _rows(model: Model, images: ImageSet) -> Iterator[tuple[str, str, float]]:
    batches = pixel_batches([image.file for image in images.images], model.size, _BATCH)
    probabilities = (row for pixels in batches for row in model.run(pixels)[0])
    with progress_bars() as bars:
        for image, row in zip(bars.track(images.images, description="Labelling"), probabilities, strict=True):
            yield image.path, model.classes[row.argmax()], round(float(row.max()), 6)
