"""The routes, and the terms on which they answer."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import numpy as np
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from numpy.typing import NDArray
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message

from acclimate.app.serving import protocol
from acclimate.core.data.images.decode import decode_to_size
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.drift import LEAST_IMAGES, WINDOW, Drift, Monitor, check_summary
from acclimate.core.inference.engine import Engine
from acclimate.core.inference.model import UNLIKE, Scores
from acclimate.core.inference.predicting import described

_LONGEST_NAME = 500
MOST_REQUESTS = 256
"""For the model, at once. Each may hold a whole request in memory."""
_STATUS = {
    "unauthorized": 401,
    "not_found": 404,
    "request_too_large": 413,
    "too_many_images": 413,
    "compressed": 415,
    "overloaded": 503,
}


@dataclass(frozen=True)
class Terms:
    name: str
    token: str | None
    max_bytes: int
    max_images: int


class Service:
    def __init__(self, engine: Engine, terms: Terms) -> None:
        self._engine, self._terms = engine, terms
        self._requests = 0
        self._registry = registry = CollectorRegistry()
        self._images = Counter("acclimate_images", "Images labelled.", ["label"], registry=registry)
        self._unlike = Counter("acclimate_unlike_images", "Images with a novelty over 0.5.", registry=registry)
        self._refused = Counter("acclimate_errors", "Requests that got an error.", ["code"], registry=registry)
        self._seconds = Histogram("acclimate_inference_seconds", "A request's wait for the model.", registry=registry)
        self._reviewed = Counter("acclimate_review_images", "Images that were not accepted.", registry=registry)
        self._monitor = Monitor(engine.model)
        for name in ("images_changed", "shares_changed") if engine.model.target_counts else ():
            gauge = Gauge(f"acclimate_{name}", f"1 if the last {WINDOW} images show that.", registry=registry)
            gauge.set_function(partial(self._has, name))

    def _has(self, change: str) -> float:
        return float(getattr(self._monitor.drift(), change, False))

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
        """The model is loaded before the port answers. KServe's spec names the field `live`, and its server `ready`."""
        return JSONResponse({"live": True, "ready": True})

    async def model_ready(self) -> Response:
        return JSONResponse({"name": self._terms.name, "ready": True})

    async def drift(self) -> Drift:
        check_summary(self._engine.model)
        if not (drift := self._monitor.drift()):
            raise AcclimateError("too_few_images", f"A drift test takes at least {LEAST_IMAGES} images.")
        return drift

    async def server(self) -> dict[str, Any]:
        return {"name": "acclimate", "version": version("acclimate"), "extensions": ["binary_tensor_data"]}

    async def metadata(self) -> dict[str, Any]:
        model = self._engine.model
        return {
            "name": self._terms.name,
            "versions": [protocol.VERSION],
            "platform": "onnx_onnxv1",
            **protocol.tensors(model.outputs),
            "parameters": {"classes": model.classes, "provider": model.provider, "file_version": model.version},
        }

    async def metrics(self) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    async def infer(self, request: Request) -> Response:
        body, length = await self._body(request), request.headers.get(protocol.HEADER_LENGTH)
        inference, pixels = await run_in_threadpool(protocol.read_request, body, length)
        self._check_count(len(pixels))
        scores = await self._run(pixels, [f"{inference.id or 'request'}[{at}]" for at in range(len(pixels))])
        outputs = {name: np.array([each[name] for each in scores]) for name in scores[0]}
        return protocol.respond(self._terms.name, inference, outputs)

    async def predict(self, request: Request) -> Response:
        """Image files in a multipart form."""
        body = await self._body(request)

        async def again() -> Message:
            return {"type": "http.request", "body": body}

        async with Request(request.scope, again).form(max_files=self._terms.max_images + 1000) as form:
            files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
            if not files:
                raise AcclimateError("no_images", "Send image files in a multipart form: curl -F file=@image.jpg")
            self._check_count(len(files))
            images = await run_in_threadpool(lambda: [self._decode(file) for file in files])
            scores = await self._run(images, [file.filename or "" for file in files])
        model = self._engine.model
        predictions = [
            {
                "name": file.filename,
                **described(model, each),
                "novelty": float(each["novelty"]),
                "probabilities": dict(zip(model.classes, each["probabilities"].tolist(), strict=True)),
            }
            for file, each in zip(files, scores, strict=True)
        ]
        return JSONResponse({"model_version": model.version, "predictions": predictions})

    def _decode(self, file: UploadFile) -> NDArray[np.uint8]:
        try:
            return decode_to_size(file.file, self._engine.model.size, self._engine.model.decoding)
        except AcclimateError as error:
            raise AcclimateError(error.code, f"'{file.filename}': {error.message}") from None

    async def _run(self, images: Iterable[NDArray[np.uint8]], names: list[str]) -> list[Scores]:
        with self._seconds.time():
            scores = await asyncio.gather(*(asyncio.wrap_future(self._engine.submit(image)) for image in images))
        for name, each in zip(names, scores, strict=True):
            self._images.labels(self._engine.model.classes[each["probabilities"].argmax()]).inc()
            self._unlike.inc(bool(each["novelty"] > UNLIKE))
            if "accept" in each:
                self._reviewed.inc(not each["accept"])
                self._monitor.add(name[:_LONGEST_NAME], each)
        return scores

    async def _body(self, request: Request) -> bytes:
        if request.headers.get("content-encoding", "identity") != "identity":
            raise AcclimateError("compressed", "Send the request without compression.")
        body, most = bytearray(), self._terms.max_bytes
        async for chunk in request.stream():
            body += chunk
            if max(len(body), int(request.headers.get("content-length", 0))) > most:
                raise AcclimateError("request_too_large", f"A request holds at most {most:,} bytes (--max-bytes).")
        return bytes(body)

    async def _admit(self) -> AsyncIterator[None]:
        """Only requests for the model count, so that the health routes and the metrics answer under any load."""
        if self._requests >= MOST_REQUESTS:
            raise AcclimateError("overloaded", f"{MOST_REQUESTS} requests are waiting already. Try again shortly.")
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1

    def _check_count(self, images: int) -> None:
        if images > (most := self._terms.max_images):
            raise AcclimateError("too_many_images", f"A request holds at most {most:,} images (--max-images).")

    async def _check_name(self, name: str, request: Request) -> None:
        if (name, request.path_params.get("version", protocol.VERSION)) != (self._terms.name, protocol.VERSION):
            raise AcclimateError("not_found", f"The only model is '{self._terms.name}', version {protocol.VERSION}.")

    async def _check_token(self, request: Request) -> None:
        scheme, _, sent = request.headers.get("authorization", "").partition(" ")
        token = self._terms.token
        if token and not (scheme.lower() == "bearer" and secrets.compare_digest(sent.encode(), token.encode())):
            raise AcclimateError("unauthorized", "Send the token as Authorization: Bearer TOKEN.")

    def _refuse(self, _: Request, error: Exception) -> Response:
        """`error` is the protocol's field; `code` and `message` are those of Acclimate's own API."""
        match error:
            case AcclimateError():
                status, code, message = _STATUS.get(error.code, 400), error.code, error.message
            case HTTPException():
                status, code, message = error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail
            case ClientDisconnect():
                status, code, message = 408, "dropped", "The client left, or stalled, before it had sent its request."
            case _:
                status, code, message = 500, "internal_error", "The model failed. The server's log has the details."
        self._refused.labels(code).inc()
        headers = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
        return JSONResponse({"error": message, "code": code, "message": message}, status, headers)
