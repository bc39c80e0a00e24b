"""Taking a target's answers along to a later target."""

from collections.abc import Mapping
from dataclasses import replace

from acclimate.core.data.imageset import ImageSet


def carried(new: ImageSet, old: ImageSet, answers: Mapping[str, str | None]) -> tuple[ImageSet, dict[str, str | None]]:
    """`new` with the answered images of `old` that it lacks, and the answers by their paths there.

    An image keeps its folders, which may name its site.
    """
    paths, labels = {image.sha256: image.path for image in new.images}, {}
    images, taken = list(new.images), {image.path for image in new.images}
    for image in old.images:
        if image.path in answers:
            if image.sha256 not in paths:
                folder, slash, name = image.path.rpartition("/")
                while (path := f"{folder}{slash}{name}") in taken:
                    name = f"earlier {name}"
                images.append(replace(image, path=path))
                paths[image.sha256] = path
                taken.add(path)
            labels[paths[image.sha256]] = answers[image.path]
    return replace(new, images=tuple(sorted(images, key=lambda image: image.path))), labels
