"""Putting earlier and later images into one target, in which each has a path of its own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from acclimate.core.data.imageset import ImageRecord, ImageSet


def carried(new: ImageSet, old: ImageSet, answers: Mapping[str, str | None]) -> tuple[ImageSet, dict[str, str | None]]:
    """Return `new` with the answered images of `old` that it lacks, and the answers keyed by their paths there.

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


def displaced(paths: Sequence[str], hashes: Sequence[str], later: Collection[str]) -> list[str]:
    """Return the paths of earlier images, with a new name for each whose path a `later` image now has."""

    def other(path: str, sha256: str) -> str:
        folder, slash, name = path.rpartition("/")
        return f"{folder}{slash}earlier {sha256[:12]} {name}"

    return [other(path, sha256) if path in later else path for path, sha256 in zip(paths, hashes, strict=True)]


def with_later(earlier: ImageSet, later: Sequence[ImageRecord]) -> ImageSet:
    """Return the earlier and later images in one set. One that is there under the same path is not added again."""
    known = {(image.path, image.sha256) for image in earlier.images}
    new = [image for image in later if (image.path, image.sha256) not in known]
    old = earlier.images
    paths = displaced([each.path for each in old], [each.sha256 for each in old], {each.path for each in new})
    both = {(path, each.sha256): replace(each, path=path) for path, each in zip(paths, old, strict=True)}
    return replace(earlier, images=tuple(sorted([*both.values(), *new], key=lambda image: image.path)))
