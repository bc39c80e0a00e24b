import io
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from acclimate.core.data.imageset import ImageRecord, ImageSet


class Files:
    """Writes a mapping of path → bytes as a folder or an archive, each time in a new place."""

    def __init__(self, root):
        self.root = root

    def place(self, name="scratch"):
        return Path(tempfile.mkdtemp(dir=self.root)) / name

    def file(self, content, name="upload"):
        file = self.place(name)
        file.write_bytes(content)
        return file

    @staticmethod
    def png(number, size=4):
        stream = io.BytesIO()
        Image.new("RGB", (size, size), (number % 256, number // 256, 7)).save(stream, "PNG")
        return stream.getvalue()

    def images(self, *paths):
        return {path: self.png(number) for number, path in enumerate(paths)}

    def folder(self, contents, name="folder"):
        folder = self.place(name)
        folder.mkdir()
        for path, content in contents.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        return folder

    def zip(self, contents, name="upload", method=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(file := self.place(name), "w") as archive:
            for path, content in contents.items():
                archive.writestr(zipfile.ZipInfo(path), content, method)
        return file

    def tar(self, contents, name="upload", compression="", **options):
        """A content may be a `TarInfo` for a link."""
        with tarfile.open(file := self.place(name), f"w:{compression}", **options) as archive:
            for path, content in contents.items():
                member = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo()
                data = b"" if member is content else content
                member.name, member.size = path, len(data)
                archive.addfile(member, io.BytesIO(data))
        return file


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("files"))


@pytest.fixture(scope="session")
def named():
    """Makes an image set from paths alone."""
    return lambda *paths, **rest: ImageSet(tuple(ImageRecord(path, path, Path(path)) for path in sorted(paths)), **rest)
