import io
import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from acclimate.core.data.images.decoding import USUAL
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.report.labelled import Labelled, annotations, reliable, sorted_members
from acclimate.core.report.zipping import zipped


def image(path, label, reliability=1.0, unknown=False):
    return Labelled(ImageRecord(path, "", Path(path), label), reliability, unknown)


def test_any_class_name_gives_well_formed_xml_that_matches_the_tasks():
    names = ["a\x01b", "a\x02b", '<"&>', "tab\there", "\uffff"]
    members = dict(
        annotations("label-studio", [image(f"{at}.png", name) for at, name in enumerate(names)], names, USUAL)
    )
    choices = [each.get("value") for each in ElementTree.fromstring(members["labelling-interface.xml"]).iter("Choice")]
    tasks = json.loads("".join(members["tasks.json"]))
    assert [task["predictions"][0]["result"][0]["value"]["choices"] for task in tasks] == [[each] for each in choices]
    assert len(set(choices)) == 5 and choices[2:4] == names[2:4]


def test_label_studio_gets_a_png_of_an_image_that_no_browser_draws(tmp_path):
    Image.new("RGB", (4, 3), "red").save(file := tmp_path / "scan.tif")
    members = annotations("label-studio", [image(str(file), "cat")], ["cat"], USUAL)
    archive = zipfile.ZipFile(io.BytesIO(b"".join(zipped(members))))
    [task] = json.loads(archive.read("tasks.json"))
    drawn = Image.open(archive.open(task["data"]["image"].partition("?d=")[2]))
    assert (drawn.format, drawn.size, drawn.getpixel((0, 0))) == ("PNG", (4, 3), (255, 0, 0))


def test_sorted_images_keep_apart_and_leave_out_the_doubtful():
    target = [
        image("x/A.png", "cat"),
        image("y/a.png", "cat"),
        image("b.png", "cat", 0.5),
        image("c.png", "cat", 1, True),
    ]
    names = [name for name, _ in sorted_members(reliable(target, 0.9, with_unknown=True))]
    assert names == ["cat/A.png", "cat/a (2).png", "(unknown)/c.png"]
