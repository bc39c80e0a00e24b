"""The default job's whole path in a fresh install, beside a user's own modules. `make test-newest` runs it.

It is copied to an empty folder, so it imports nothing from the checkout.
"""

import os
import re
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

ACCLIMATE = Path(sys.executable).with_name("acclimate")


def draw(folder, per_class, paper, seed):
    random = np.random.default_rng(seed)
    for shape in ("ellipse", "rectangle"):
        Path(folder, shape).mkdir(parents=True)
        for number in range(per_class):
            image, ink = Image.new("RGB", (128, 128), paper), tuple(random.integers(0, 160, 3).tolist())
            corners = [*random.integers(5, 40, 2).tolist(), *random.integers(85, 123, 2).tolist()]
            getattr(ImageDraw.Draw(image), shape)(corners, fill=ink)
            image.save(Path(folder, shape, f"{number}.png"))


def check_the_job():
    subprocess.run([ACCLIMATE, "adapt", "studio", "field", "--out", "first"], check=True)

    import acclimate

    first = acclimate.load("first")
    assert len(first.report.backbones) == 2, "A default backbone did not load."
    asked = {path: path.split("/")[0] for path in first.ask(4)}
    taught = first.learn("taught", target_labels=asked).accept("goal", 0.2)
    shown = taught.predictions().set_index("path")
    assert len(asked) == taught.report.taught == 4 and taught.report.rule.error == 0.2
    for name in ("model.onnx", "portable.onnx"):
        labels = acclimate.predict(taught.folder / name, "field").set_index("path")["label"]
        assert labels.drop(list(asked)).to_dict() == shown["label"].drop(list(asked)).to_dict()
    assert np.mean([path.startswith(label) for path, label in labels.items()]) >= 0.75
    taught.export("bundle", "bundle.zip")
    assert "MODEL_CARD.md" in zipfile.ZipFile("bundle.zip").namelist()
    assert "torch" not in sys.modules


def check_the_server():
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with subprocess.Popen([ACCLIMATE, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[^\s/]+", server.stdout.readline())[0]
            page = fetch(url, timeout=120).read().decode()
            files = set(re.findall(r"ui/[\w.]+/[\w.-]+\.(?:css|js|svg)", page))
            assert "Acclimate" in page and any(name.endswith(".css") for name in files)
            assert all(fetch(f"{url}/{name}", timeout=120).read() for name in files)
            assert b'"items"' in fetch(f"{url}/api/v1/models", timeout=120).read()
        finally:
            server.terminate()


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith("ACCLIMATE_")]:
        del os.environ[name]
    os.environ["ACCLIMATE_HOME"] = str(Path("home").absolute())
    for name in ("app", "core", "tasks", "migrations"):
        Path(f"{name}.py").write_text(f'raise SystemExit("The user\'s own {name}.py was imported.")')
    draw("studio", 6, "white", seed=1)
    draw("field", 6, "khaki", seed=2)
    check_the_job()
    check_the_server()
    print("The wheel works with the newest versions that it allows.")
