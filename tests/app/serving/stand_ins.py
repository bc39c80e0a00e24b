"""A model that needs no training, an app that needs no database, and a real `serve-model` between them."""

import hashlib
import io
import json
import re
import subprocess
import threading
from contextlib import contextmanager

import httpx
import onnx
import uvicorn
from fastapi import FastAPI, Request, Response
from PIL import Image

from acclimate.app.access.listening import listen
from tests.app.running import ACCLIMATE
from tests.tasks import waiting

TOKEN = "open-sesame." + "a" * 32
_GRAPH = """
<ir_version: 9, opset_import: ["" : 17]>
colours (uint8[N, H, W, 3] image) => (float[N, 3] probabilities, float[N] novelty {outputs})
<float scale = {{50.0}}> {{
    levels = Cast<to = 1>(image)
    means = ReduceMean<axes = [1, 2], keepdims = 0>(levels)
    departure = Div(means, scale)
    probabilities = Softmax(departure)
    novelty = ReduceMin<axes = [1], keepdims = 0>(probabilities)
    reliability = ReduceMax<axes = [1], keepdims = 0>(probabilities)
    unknown = Floor(novelty)
    accept = Round(reliability)
}}
"""


def colour_model(classes=("red", "green", "blue"), *, is_old=False):
    """It names the strongest channel, and accepts any image that is not nearly grey."""
    later = "" if is_old else ", float[N] reliability, float[N] unknown, float[N] accept, float[N, 3] departure"
    model = onnx.parser.parse_model(_GRAPH.format(outputs=later))
    facts = {"classes": classes, "preprocessing": {"size": 16}} | ({} if is_old else {"target_counts": [9, 9, 9]})
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    return model.SerializeToString()


def png(red, green=0, blue=0):
    Image.new("RGB", (8, 8), (red, green, blue)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def until(condition):
    return waiting.until(condition, 60)


class App:
    """The app's three routes, below a sub-path. `answer` may replace the answer to a batch of images."""

    def __init__(self):
        self.live, self.content, self.is_down = None, b"", False
        self.polls, self.downloads, self.batches, self.images = 0, 0, [], []
        self.answer = lambda described: None

    def publish(self, number, content, **wrong):
        facts = {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
        self.content, self.live = content, {"version_id": f"v{number}", "number": number} | facts | wrong

    async def route(self, path: str, request: Request):
        if self.is_down or request.headers["authorization"] != f"Bearer {TOKEN}":
            return Response(status_code=503 if self.is_down else 401)
        if path == "live":
            self.polls += 1
            return self.live
        if path == "images":
            async with request.form() as form:
                described, files = json.loads(form["images"]), [await file.read() for file in form.getlist("files")]
            self.batches.append(len(files))
            if answer := self.answer(described):
                return answer
            self.images += [each | {"file": file} for each, file in zip(described, files, strict=True)]
            return {"received": len(files)}
        self.downloads += 1
        return Response(self.content) if path == f"live/{self.live['version_id']}" else Response(status_code=404)

    @contextmanager
    def running(self):
        (api := FastAPI()).api_route("/sub/api/v1/serving/{path:path}", methods=["GET", "POST"])(self.route)
        listener, url = listen("127.0.0.1", 0)
        self.url, server = f"{url}/sub/", uvicorn.Server(uvicorn.Config(api, log_config=None))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield self
        finally:
            server.should_exit = True
            thread.join()


class Client(httpx.Client):
    def predict(self, name, content):
        return self.post("/predict", files={"file": (name, content)}).raise_for_status().json()

    def correct(self, name, content, label):
        return self.post("/corrections", files={"file": (name, content)}, data={"label": label})

    def metric(self, name):
        found = re.search(rf"(?m)^acclimate_{re.escape(name)} (.*)", self.get("/metrics").text)
        return found and float(found[1])


@contextmanager
def serving(folder, *flags, **options):
    """Yield a client of a server that runs in `folder`. It always ends as by `kill -9`."""
    (folder / "model.onnx").write_bytes(colour_model())
    command = [ACCLIMATE, "serve-model", "model.onnx", "--port", "0", "--token", "mine", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder, **options) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            with Client(base_url=url, headers={"Authorization": "Bearer mine"}, trust_env=False, timeout=60) as client:
                client.pid = process.pid
                yield client
        finally:
            process.kill()
