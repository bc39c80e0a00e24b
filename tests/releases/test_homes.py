import json
import shutil
from importlib.metadata import version

import httpx
import pytest

import acclimate
from tests.app.running import Server
from tests.releases.homes import HOMES, NAME, PASSWORD, file_hashes

GOING_ON = {"learn": {}, "rule": {"error": 0.2}}


def lasting(then):
    """Leave out what answers measure, which is worked out anew from the test images."""
    if isinstance(then, dict):
        return {key: lasting(then[key]) for key in then if key not in ("measurement", "corrected_reliability")}
    return list(map(lasting, then)) if isinstance(then, list) else then


def known(now, then):
    """`now` without the fields that were added since `then`."""
    if isinstance(then, dict):
        return {key: known(now[key], value) for key, value in then.items()}
    return [known(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


@pytest.mark.parametrize("name", sorted({f"{version('acclimate')}.tar.xz", *(file.name for file in HOMES.iterdir())}))
def test_a_released_home_opens_whole_and_its_work_goes_on(name, tmp_path):
    shutil.unpack_archive(HOMES / name, tmp_path)
    then = json.loads((tmp_path / "expected.json").read_bytes())
    with Server(tmp_path, tmp_path, *([] if "stopped" in then else ["--no-worker"])) as server:
        login = httpx.post(f"{server.url}/login", data={"name": NAME, "password": PASSWORD}, trust_env=False)
        assert login.cookies
        server.api.headers["Authorization"] = f"Bearer {then['token']}"
        for route, shown in then["shown"].items():
            if not route.endswith(("/reviews", "/scores")):
                assert known(server.get(route), lasting(shown)) == lasting(shown), route
        results = [job for job in then["shown"]["/jobs"]["items"] if job["status"] == "succeeded"]
        [model] = [each for each in server.get("/models")["items"] if each["versions"]]
        assert [each["id"] for each in model["versions"]] == [job["id"] for job in reversed(results)]
        if results[0]["origin"] == "rule":
            assert model["goal"]["error"] == model["versions"][-1]["rule"]["error"] == 0.3
        for review in then["shown"].get(f"/jobs/{then['job']}/reviews", []):
            given = {each["sha256"]: each["label"] for each in server.get(f"/models/{model['id']}/answers")["items"]}
            asked = {each["image"]["sha256"]: each["answer"] for each in review["questions"] if each["answered"]}
            assert asked and asked.items() <= given.items()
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

        learnt, ruled = (server.post(f"/jobs/{then['job']}/{route}", json=body) for route, body in GOING_ON.items())
        assert [learnt["version"], ruled["version"]] == [len(results) + 1, len(results) + 2]
        assert server.get(f"/jobs/{learnt['id']}/files/report.json")["taught"] > 0
        assert server.post(f"/jobs/{ruled['id']}/try", files={"file": image})["label"] == stored["label"]
        assert server.get(f"/models/{model['id']}")["goal"]["error"] == 0.2
        assert file_hashes(server, then["job"]) == then["files"]
        if "stopped" in then:
            assert server.outcome(server.post(f"/jobs/{then['stopped']}/retry")["id"])["status"] == "succeeded"
