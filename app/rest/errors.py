"""Every error leaves the API as `{"code": …, "message": …}`."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from acclimate.app.validation import describe
from acclimate.core.data.tables.choice import UnclearColumn
from acclimate.core.errors import AcclimateError
from acclimate.core.files import unwritable
from acclimate.tasks.errors import Conflict, Forbidden, NotFound, Problem, Unreachable, explain, is_past_limit

log = logging.getLogger(__name__)


def install(api: FastAPI) -> None:
    for kind in (AcclimateError, OSError, RequestValidationError, HTTPException, Exception):
        api.add_exception_handler(kind, _respond)


async def no_such_route(scope: Scope, receive: Receive, send: Send) -> None:
    raise NotFound(f"route as {scope['method']} {scope['path']}")


def _respond(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException) and isinstance(error.__cause__, OSError):
        error = error.__cause__  # FastAPI blames the request for an upload that it could not spool
    if isinstance(error, OSError):
        log.error("A request failed.", exc_info=error)
    problem, headers = explain(error), None
    match error:
        case NotFound():
            status = 404
        case Forbidden():
            status = 403
        case Conflict():
            status = 409
        case _ if problem.code in ("damaged_file", "storage_refused"):
            status = 500
        case Unreachable():
            status = 503
        case _ if problem.code in ("disk_full", "storage_full", "project_full") or (
            isinstance(error, OSError) and unwritable(error)
        ):
            status = 507
        case AcclimateError():
            status = 413 if is_past_limit(error) else 422
        case RequestValidationError():
            status, problem = 422, Problem(code="invalid_request", message=describe(error.errors()))
        case HTTPException():
            status, headers = error.status_code, error.headers
            problem = Problem(code=HTTPStatus(status).name.lower(), message=error.detail)
        case _:
            status = 500
    choices = {"field": error.field, "choices": error.choices} if isinstance(error, UnclearColumn) else {}
    return JSONResponse(problem.model_dump() | choices, status, headers)
