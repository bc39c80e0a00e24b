"""Opens an export in Label Studio or FiftyOne, and compares what the tool holds with the result's `predictions.csv`.

PYTHON -P benchmarks/other_tools.py TOOL EXPORT.zip predictions.csv

PYTHON is of an environment that has the tool, and needs nothing of Acclimate. Each tool's telemetry is turned off.
"""

import csv
import os
import sys
import tempfile
import zipfile
from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image

Held = dict[str, tuple[str, float]]
"""The label and the score for each image's path."""


def in_label_studio(folder: Path) -> Held:
    """Take the guide's steps through Label Studio's own routes, and fetch each image as its page would."""
    settings = {
        **dict.fromkeys(("SENTRY_DSN", "FRONTEND_SENTRY_DSN"), ""),
        **dict.fromkeys(("COLLECT_ANALYTICS", "LATEST_VERSION_CHECK"), "false"),
        "BASE_DATA_DIR": str(folder / "label-studio"),
        "LOCAL_FILES_SERVING_ENABLED": "true",
        "LOCAL_FILES_DOCUMENT_ROOT": str(folder),
    }
    os.environ.update({f"LABEL_STUDIO_{name}": value for name, value in settings.items()})
    from label_studio import server

    server._setup_env()
    server._apply_database_migrations()
    from django.test import Client

    client = Client()
    account = {"email": "tester@example.com", "password": "a long phrase"}
    token = client.get("/user/signup/").cookies["csrftoken"].value
    assert client.post("/user/signup/", account | {"csrfmiddlewaretoken": token}).status_code == 302

    def post(route: str, body: Any, **options: str) -> Any:
        response = client.post(route, body, **options)
        assert response.status_code == 201, response.content
        return response.json()

    as_json = {"content_type": "application/json"}
    interface = (folder / "labelling-interface.xml").read_text("utf-8")
    project = post("/api/projects/", {"title": "Export", "label_config": interface}, **as_json)
    post("/api/storages/localfiles/", {"project": project["id"], "path": str(folder / "images")}, **as_json)
    with (folder / "tasks.json").open("rb") as tasks:
        post(f"/api/projects/{project['id']}/import", {"file": tasks})
    held = {}
    for task in client.get(f"/api/projects/{project['id']}/tasks/", {"page_size": -1}).json():
        assert Image.open(BytesIO(client.get(task["data"]["image"]).getvalue())).format != "TIFF"
        [prediction] = task["predictions"]
        [label] = prediction["result"][0]["value"]["choices"]
        assert label in project["parsed_label_config"]["label"]["labels"]
        held[task["data"]["path"]] = label, prediction["score"]
    return held


def in_fiftyone(folder: Path) -> Held:
    os.environ["FIFTYONE_DO_NOT_TRACK"] = "true"
    import fiftyone

    kind = fiftyone.types.FiftyOneImageClassificationDataset
    dataset = fiftyone.Dataset.from_dir(dataset_dir=str(folder), dataset_type=kind, label_field="said")
    dataset.compute_metadata(skip_failures=False)  # which opens each image
    return {each.said.path: (each.said.label, each.said.confidence) for each in dataset}


def main(tool: str, export: str, predictions: str) -> None:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(export) as archive:
        archive.extractall(folder)
        held = {"label-studio": in_label_studio, "fiftyone": in_fiftyone}[tool](Path(folder))
    with Path(predictions).open(encoding="utf-8-sig", newline="") as table:
        rows = list(csv.DictReader(table))
    same = sum(
        label == row["label"] and abs(score - float(row["reliability"])) < 1e-3
        for row in rows
        for label, score in [held.get(row["path"], ("", 0))]
    )
    print(f"{tool} holds {len(held)} images. {same} of {len(rows)} have the result's label and reliability.")
    raise SystemExit(not same == len(rows) == len(held))


if __name__ == "__main__":
    main(*sys.argv[1:])
