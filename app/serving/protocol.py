"""Requests and responses of the Open Inference Protocol (KServe v2), with its binary tensor extension."""

import json
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError
from starlette.responses import JSONResponse, Response

from acclimate.app.validation import describe
from acclimate.core.data.names import quoted
from acclimate.core.errors import AcclimateError

HEADER_LENGTH = "Inference-Header-Content-Length"
"""In a binary message, how many bytes of JSON precede the tensors."""
VERSION = "1"


class _Input(BaseModel):
    name: Literal["image"]
    datatype: Literal["UINT8"]
    shape: tuple[PositiveInt, PositiveInt, PositiveInt, Literal[3]]
    data: list[Any] | None = None


class _OutputParameters(BaseModel):
    model_config = ConfigDict(extra="forbid")  # such as Triton's shared memory, which must not pass unheeded

    binary_data: bool | None = None


class _Output(BaseModel):
    name: str
    parameters: _OutputParameters = _OutputParameters()


class _Parameters(BaseModel):
    binary_data_output: bool = False


class Inference(BaseModel):
    id: str | None = None
    inputs: tuple[_Input]
    outputs: list[_Output] = Field(default_factory=list)
    parameters: _Parameters = _Parameters()


def tensors(outputs: dict[str, list[int]]) -> dict[str, Any]:
    return {
        "inputs": [{"name": "image", "datatype": "UINT8", "shape": [-1, -1, -1, 3]}],
        "outputs": [{"name": name, "datatype": "FP32", "shape": [-1, *shape]} for name, shape in outputs.items()],
    }


def read_request(body: bytes, header_length: str | None) -> tuple[Inference, NDArray[np.uint8]]:
    if header_length is not None and not (header_length.isdecimal() and int(header_length[:20]) <= len(body)):
        raise _invalid(f"{HEADER_LENGTH} must be a number of bytes, and at most the body's {len(body)}.")
    split = len(body) if header_length is None else int(header_length[:20])
    try:
        request = Inference.model_validate_json(body[:split])
    except ValidationError as error:
        raise _invalid(describe(error.errors())) from None
    [image] = request.inputs
    values = np.frombuffer(body, np.uint8, offset=split) if image.data is None else _levels(image.data)
    if values.size != (needed := math.prod(image.shape)):
        raise _invalid(f"The shape {list(image.shape)} needs {needed} values, but {values.size} came.")
    return request, values.reshape(image.shape)


def respond(name: str, request: Inference, results: dict[str, NDArray[np.float32]]) -> Response:
    outputs, tail = [], b""
    for output in request.outputs or [_Output(name=each) for each in results]:
        if output.name not in results:
            raise _invalid(f"There is no output {quoted([output.name])}. The model has {quoted(list(results), 9)}.")
        values, wish = results[output.name], output.parameters.binary_data
        described: dict[str, Any] = {"name": output.name, "datatype": "FP32", "shape": values.shape}
        if request.parameters.binary_data_output if wish is None else wish:
            tail += values.astype("<f4").tobytes()
            outputs.append(described | {"parameters": {"binary_data_size": values.nbytes}})
        else:
            outputs.append(described | {"data": values.ravel().tolist()})
    answer = {"model_name": name, "model_version": VERSION, "outputs": outputs}
    answer |= {} if request.id is None else {"id": request.id}
    if not tail:
        return JSONResponse(answer)
    head = json.dumps(answer).encode()
    return Response(head + tail, media_type="application/octet-stream", headers={HEADER_LENGTH: str(len(head))})


def _levels(data: list[Any]) -> NDArray[np.uint8]:
    refusal = _invalid("The data must be whole numbers from 0 to 255, in one flat or evenly nested list.")
    try:
        values = np.array(data, dtype=object)  # numpy's own guess would widen every value to the longest text
    except ValueError:
        raise refusal from None
    if not all(type(value) is int and 0 <= value <= 255 for value in values.ravel()):
        raise refusal
    return values.astype(np.uint8)


def _invalid(message: str) -> AcclimateError:
    return AcclimateError("invalid_request", message)
