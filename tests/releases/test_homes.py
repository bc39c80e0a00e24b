import json
import shutil
from importlib.metadata import version

import httpx
import pytest

import acclimate
from tests.app.running import Server
from tests.releases.homes import HOMES, NAME, PASSWORD, file_hashes


def known(now, then):
    """`now` without the fields that were added since `then`."""
    if isinstance(then, dict):
        return {key: known(now[key], value) for key, value in then.items()}
    return [known(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


@pytest.mark.parametrize("name", sorted({f"{version('acclimate')}.tar.xz", *(file.name for file in HOMES.iterdir())}))
def test_a_released_home_opens_whole_and_its_work_goes_on(name, tmp_path):
    shutil.unpack_archive(HOMES / name, tmp_path)
    then = json.loads((tmp_path / "expected.json").read_bytes())
    with Server(tmp_path, tmp_path) as server:
        login = httpx.post(f"{server.url}/login", data={"name": NAME, "password": PASSWORD}, trust_env=False)
        assert login.cookies
        server.api.headers["Authorization"] = f"Bearer {then['token']}"
        assert known({route: server.get(route) for route in then["shown"]}, then["shown"]) == then["shown"]
        assert file_hashes(server, then["job"]) == then["files"]

        for stored in then["shown"][f"/jobs/{then['job']}/predictions"]["items"]:
            server.api.get(f"/thumbnails/{stored['sha256']}").raise_for_status()
            image = (tmp_path / "target" / stored["path"]).read_bytes()
            trial = server.post(f"/jobs/{then['job']}/try", files={"file": image})
            assert trial["probabilities"][stored["label"]] == pytest.approx(stored["confidence"], abs=1e-3)
        server.api.get(f"/jobs/{then['job']}/bundle.zip").raise_for_status()
        (tmp_path / "old.onnx").write_bytes(server.api.get(f"/jobs/{then['job']}/files/model.onnx").content)
        labels = acclimate.predict(tmp_path / "old.onnx", tmp_path / "target").set_index("path")["label"]
        assert labels[stored["path"]] == stored["label"]

        child = server.outcome(server.post(f"/reviews/{then['settling']}/apply")["id"])
        assert (child["status"], child["error"]) == ("succeeded", None)
        if "stopped" in then:
            assert server.outcome(server.post(f"/jobs/{then['stopped']}/retry")["id"])["status"] == "succeeded"
