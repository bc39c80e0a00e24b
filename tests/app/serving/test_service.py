import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import onnxruntime
import pytest
import tritonclient.http as triton

from acclimate.core.inference.model import OUTPUTS
from tests.app.running import ACCLIMATE

TOKEN = {"Authorization": "Bearer sesame"}
INFER = "/v2/models/model/infer"
PIXEL = {"name": "image", "datatype": "UINT8", "shape": [1, 1, 1, 3], "data": [1, 2, 3]}


@pytest.fixture(scope="module")
def url(model_file, users_folder):
    flags = "--port", "0", "--token", "sesame", "--max-images", "8", "--max-bytes", "500000"
    command = [ACCLIMATE, "serve-model", model_file, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=users_folder) as process:
        try:
            yield re.search(r"(http://\S+) on \w+ExecutionProvider", process.stdout.readline())[1]
        finally:
            process.terminate()


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, headers=TOKEN, trust_env=False, timeout=60) as client:
        yield client


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_gets_what_plain_onnxruntime_gives(url, model_file, binary):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 41, 57, 3), dtype=np.uint8)
    expected = onnxruntime.InferenceSession(model_file, providers=["CPUExecutionProvider"]).run(None, {"image": pixels})
    image = triton.InferInput("image", pixels.shape, "UINT8").set_data_from_numpy(pixels, binary_data=binary)
    wanted = None if binary else [triton.InferRequestedOutput(name, False) for name in OUTPUTS]

    with triton.InferenceServerClient(url.removeprefix("http://")) as client:
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("model", "1")
        assert not client.is_model_ready("other")
        # tritonclient adds to the headers that it is given.
        assert client.get_model_metadata("model", headers=dict(TOKEN))["outputs"][0]["shape"] == [-1, 3]
        answer = client.infer("model", [image], outputs=wanted, request_id="mine", headers=dict(TOKEN))
    assert answer.get_response()["id"] == "mine"
    for name, values in zip(OUTPUTS, expected, strict=True):
        np.testing.assert_allclose(answer.as_numpy(name), values, atol=1e-5)


def test_clients_at_once_each_get_their_own_files_labels(client, server, finished_job, target_folder):
    shown = {row["path"]: row["label"] for row in server.get(f"/jobs/{finished_job}/predictions")["items"]}

    def label(path):
        response = client.post("/predict", files={"file": (path, (target_folder / path).read_bytes())})
        [prediction] = response.json()["predictions"]
        return prediction["name"], prediction["label"]

    with ThreadPoolExecutor(8) as pool:
        assert dict(pool.map(label, shown)) == shown
    assert 'acclimate_images_total{label="red"}' in client.get("/metrics").text


@pytest.mark.parametrize(
    ("route", "request_", "status", "cause"),
    [
        (INFER, {"json": {"inputs": [PIXEL]}, "headers": {"Authorization": "Bearer guess"}}, 401, "token"),
        ("/v2/models/other/infer", {"json": {"inputs": [PIXEL]}}, 404, "only model is 'model'"),
        (INFER, {"content": b"{"}, 400, "Invalid JSON"),
        (INFER, {"json": {"inputs": [PIXEL | {"datatype": "FP32"}]}}, 400, "UINT8"),
        (INFER, {"json": {"inputs": [PIXEL | {"name": "x"}]}}, 400, "'image'"),
        (INFER, {"json": {"inputs": [PIXEL | {"shape": [1, 3, 1, 1]}]}}, 400, "shape.3"),
        (INFER, {"json": {"inputs": [PIXEL | {"shape": [2, 1, 1, 3]}]}}, 400, "needs 6 values"),
        *(
            (INFER, {"json": {"inputs": [PIXEL | {"data": data}]}}, 400, "0 to 255")
            for data in ([1, 2, 256], [0.5, 1, 1], [[1], 2, 3], ["1", 2, 3], [None, 1, 1])
        ),
        (INFER, {"json": {"inputs": [PIXEL], "outputs": [{"name": "logits"}]}}, 400, "'probabilities'"),
        (INFER, {"json": {}, "headers": {"Inference-Header-Content-Length": "99"}}, 400, "at most the body's"),
        (INFER, {"json": {"inputs": [PIXEL | {"shape": [9, 1, 1, 3], "data": [0] * 27}]}}, 413, "--max-images"),
        (INFER, {"content": bytes(500_001)}, 413, "--max-bytes"),
        ("/predict", {"files": {"file": ("notes.png", b"text")}}, 400, "'notes.png': The file is damaged"),
        ("/explain", {"files": {"file": b"text"}}, 400, "The file is damaged"),
        ("/explain", {"files": [("file", b"a"), ("file", b"b")]}, 400, "one image"),
        ("/explain", {"content": bytes(500_001)}, 413, "--max-bytes"),
        ("/predict", {"json": {}}, 400, "multipart"),
    ],
)
def test_a_bad_request_is_told_the_cause(client, route, request_, status, cause):
    response = client.post(route, **request_)
    assert response.status_code == status
    assert cause in response.json()["error"]
