"""The routes, and the terms on which they answer."""

import asyncio
import io
import secrets
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import numpy as np
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from numpy.typing import NDArray
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message

from acclimate.app.serving import protocol
from acclimate.app.serving.keeping import FIRST, LONGEST_NAME, Entry, Kept, choose
from acclimate.app.serving.metrics import Metrics
from acclimate.app.serving.queue import Queue
from acclimate.app.serving.slot import Served, Slot
from acclimate.core.data.images.decode import decode, decode_to_size
from acclimate.core.data.names import NO_CLASS, quoted
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.drift import LEAST_IMAGES, Drift, check_summary
from acclimate.core.inference.model import UNLIKE, Model, Scores
from acclimate.core.inference.predicting import described

MOST_REQUESTS = 256
"""For the model, at once. Each may hold a whole request in memory."""
_STATUS = {
    "unauthorized": 401,
    "not_found": 404,
    "request_too_large": 413,
    "too_many_images": 413,
    "compressed": 415,
    "overloaded": 503,
    "not_kept": 507,
}


@dataclass(frozen=True)
class ServiceOptions:
    name: str
    token: str | None
    max_bytes: int
    max_images: int
    sample_share: float


class Service:
    def __init__(self, slot: Slot, options: ServiceOptions, metrics: Metrics, queue: Queue | None) -> None:
        self._slot, self._options, self._metrics, self._queue = slot, options, metrics, queue
        self._requests = 0
        self._explaining = asyncio.Lock()

    def app(self) -> FastAPI:
        quiet: Any = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
        api = FastAPI(openapi_url=None, telemetry=quiet)
        for kind in (AcclimateError, HTTPException, ClientDisconnect, Exception):
            api.add_exception_handler(kind, self._refuse)
        closed = APIRouter(dependencies=[Depends(self._check_token)])
        closed.get("/v2")(self.server)
        closed.get("/metrics")(self.metrics)
        closed.get("/drift")(self.drift)
        admitted = Depends(self._admit)
        closed.post("/predict", dependencies=[admitted])(self.predict)
        closed.post("/corrections", dependencies=[admitted])(self.correct)
        closed.post("/explain", dependencies=[admitted])(self.explain)
        api.get("/v2/health/live")(self.live)
        api.get("/v2/health/ready")(self.ready)
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            named = [Depends(self._check_name)]
            api.get(f"{model}/ready", dependencies=named)(self.model_ready)
            closed.get(model, dependencies=named)(self.metadata)
            closed.post(f"{model}/infer", dependencies=[*named, admitted])(self.infer)
        api.include_router(closed)
        return api

    async def live(self) -> Response:
        return JSONResponse({"live": True})

    async def ready(self) -> Response:
        """Report that the server is ready, which it always is, since the model is loaded before the port answers.

        Both fields are sent, since KServe's spec names the field `live`, while its server names it `ready`.
        """
        return JSONResponse({"live": True, "ready": True})

    async def model_ready(self) -> Response:
        return JSONResponse({"name": self._options.name, "ready": True})

    async def drift(self) -> Drift:
        served = self._slot.served
        check_summary(served.model)
        if not (drift := served.monitor.drift()):
            raise AcclimateError("too_few_images", f"A drift test takes at least {LEAST_IMAGES} images.")
        return drift

    async def server(self) -> dict[str, Any]:
        return {"name": "acclimate", "version": version("acclimate"), "extensions": ["binary_tensor_data"]}

    async def metadata(self) -> dict[str, Any]:
        served = self._slot.served
        model = served.model
        facts = {"classes": model.classes, "provider": model.provider, "file_version": served.version}
        return {
            "name": self._options.name,
            "versions": [protocol.VERSION],
            "platform": "onnx_onnxv1",
            **protocol.tensors(model.outputs),
            "parameters": facts | {"live_version": served.number},
        }

    async def metrics(self) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def infer(self, request: Request) -> Response:
        body, length = await self._body(request), request.headers.get(protocol.HEADER_LENGTH)
        inference, pixels = await run_in_threadpool(protocol.read_request, body, length)
        self._check_count(len(pixels))
        names = [f"{inference.id or 'request'}[{at}]" for at in range(len(pixels))]
        with self._slot.borrow() as served:
            scores = await self._run(served, pixels, names)
        outputs = {name: np.array([each[name] for each in scores]) for name in scores[0]}
        response = protocol.respond(self._options.name, inference, outputs)
        await self._keep(pixels, [f"{name}.png" for name in names], scores)
        return response

    async def predict(self, request: Request) -> Response:
        """Label the image files in a multipart form."""
        async with self._form(request) as (_, files):
            self._check_count(len(files))
            names = [file.filename or "" for file in files]
            with self._slot.borrow() as served:
                model = served.model
                images = await run_in_threadpool(lambda: [_decode(file, model) for file in files])
                scores = await self._run(served, images, names)
            await self._keep(map(_content, files), names, scores)
        predictions = [
            {
                "name": file.filename,
                **described(model, each),
                "novelty": float(each["novelty"]),
                "probabilities": dict(zip(model.classes, each["probabilities"].tolist(), strict=True)),
            }
            for file, each in zip(files, scores, strict=True)
        ]
        return JSONResponse(
            {"model_version": served.version, "live_version": served.number, "predictions": predictions}
        )

    async def correct(self, request: Request) -> dict[str, Any]:
        """Keep one image file with the label that a person gave it."""
        if not (queue := self._queue):
            raise AcclimateError("queue_off", "This server keeps no images. Start it with --queue.")
        async with self._form(request) as (form, files):
            file, label, model = _only(files), form.get("label"), self._slot.served.model
            if not isinstance(label, str) or label not in (*model.classes, NO_CLASS):
                choices = f"'{NO_CLASS}' or one of the model's classes: {quoted(model.classes, 20)}"
                raise AcclimateError("unknown_label", f"The field 'label' must be {choices}.")
            await run_in_threadpool(_decode, file, model)
            entry, content = Entry(file.filename or "", "correction", FIRST, label), _content(file)
        if not await run_in_threadpool(lambda: queue.add([Kept.of(entry, content)])):
            if len(content) > queue.largest:
                raise AcclimateError("request_too_large", f"The queue keeps no image over {queue.largest:,} bytes.")
            raise AcclimateError("not_kept", "The correction could not be stored. The server's disk may be full.")
        return {"name": file.filename, "label": label}

    async def explain(self, request: Request) -> Response:
        """Draw one image's heat map. Only one is drawn at a time, to leave threads and cores for predictions."""
        async with self._form(request) as (form, files), self._explaining:
            file, class_name = _only(files), str(form.get("class", "")) or None
            with self._slot.borrow() as served:
                png = await run_in_threadpool(_heat_map, served, file, class_name)
        return Response(png, media_type="image/png")

    async def _run(self, served: Served, images: Iterable[NDArray[np.uint8]], names: list[str]) -> list[Scores]:
        with self._metrics.seconds.time():
            scores = await asyncio.gather(*(asyncio.wrap_future(served.engine.submit(image)) for image in images))
        for name, each in zip(names, scores, strict=True):
            self._metrics.images.labels(served.model.classes[each["probabilities"].argmax()]).inc()
            self._metrics.unlike.inc(bool(each["novelty"] > UNLIKE))
            if "accept" in each:
                self._metrics.reviewed.inc(not each["accept"])
                served.monitor.add(name[:LONGEST_NAME], each)
        return scores

    async def _keep(
        self, images: Iterable[bytes | NDArray[np.uint8]], names: list[str], scores: Sequence[Scores]
    ) -> None:
        """Store the images that the app should see, before their response goes out."""
        if not (queue := self._queue):
            return
        entries = [choose(name, each, self._options.sample_share) for name, each in zip(names, scores, strict=True)]
        if any(entries):
            chosen = (Kept.of(entry, image) for entry, image in zip(entries, images, strict=True) if entry)
            await run_in_threadpool(lambda: queue.add(list(chosen)))

    @asynccontextmanager
    async def _form(self, request: Request) -> AsyncIterator[tuple[FormData, list[UploadFile]]]:
        """Yield a multipart form and its files, of which there is at least one."""
        body = await self._body(request)

        async def again() -> Message:
            return {"type": "http.request", "body": body}

        async with Request(request.scope, again).form(max_files=self._options.max_images + 1000) as form:
            files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
            if not files:
                raise AcclimateError("no_images", "Send image files in a multipart form: curl -F file=@image.jpg")
            yield form, files

    async def _body(self, request: Request) -> bytes:
        if request.headers.get("content-encoding", "identity") != "identity":
            raise AcclimateError("compressed", "Send the request without compression.")
        body, most = bytearray(), self._options.max_bytes
        async for chunk in request.stream():
            body += chunk
            if max(len(body), int(request.headers.get("content-length", 0))) > most:
                raise AcclimateError("request_too_large", f"A request holds at most {most:,} bytes (--max-bytes).")
        return bytes(body)

    async def _admit(self) -> AsyncIterator[None]:
        """Refuse a request for the model if too many wait. Health and metrics are exempt, so they always answer."""
        if self._requests >= MOST_REQUESTS:
            raise AcclimateError("overloaded", f"{MOST_REQUESTS} requests are waiting already. Try again shortly.")
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1

    def _check_count(self, images: int) -> None:
        if images > (most := self._options.max_images):
            raise AcclimateError("too_many_images", f"A request holds at most {most:,} images (--max-images).")

    async def _check_name(self, name: str, request: Request) -> None:
        if (name, request.path_params.get("version", protocol.VERSION)) != (self._options.name, protocol.VERSION):
            raise AcclimateError("not_found", f"The only model is '{self._options.name}', version {protocol.VERSION}.")

    async def _check_token(self, request: Request) -> None:
        scheme, _, sent = request.headers.get("authorization", "").partition(" ")
        token = self._options.token
        if token and not (scheme.lower() == "bearer" and secrets.compare_digest(sent.encode(), token.encode())):
            raise AcclimateError("unauthorized", "Send the token as Authorization: Bearer TOKEN.")

    def _refuse(self, _: Request, error: Exception) -> Response:
        """Build an error response. `error` is the protocol's field; `code` and `message` are Acclimate's own."""
        match error:
            case AcclimateError():
                status, code, message = _STATUS.get(error.code, 400), error.code, error.message
            case HTTPException():
                status, code, message = error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail
            case ClientDisconnect():
                status, code, message = 408, "dropped", "The client left, or stalled, before it had sent its request."
            case _:
                status, code, message = 500, "internal_error", "The model failed. The server's log has the details."
        self._metrics.errors.labels(code).inc()
        headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
        return JSONResponse({"error": message, "code": code, "message": message}, status, headers)


def _only(files: list[UploadFile]) -> UploadFile:
    if len(files) > 1:
        raise AcclimateError("invalid_request", "Send one image in each request to this route.")
    return files[0]


def _content(file: UploadFile) -> bytes:
    file.file.seek(0)
    return file.file.read()


def _decode(file: UploadFile, model: Model) -> NDArray[np.uint8]:
    try:
        return decode_to_size(io.BytesIO(_content(file)), model.size, model.decoding)
    except AcclimateError as error:
        raise AcclimateError(error.code, f"'{file.filename}': {error.message}") from None


def _heat_map(served: Served, file: UploadFile, class_name: str | None) -> bytes:
    image = decode(file.file, served.model.decoding)
    return served.explainer.explain(image, class_name).png()
