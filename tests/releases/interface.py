"""The public interface as a set of lines. `python -m tests.releases.interface` adds new ones to the snapshot."""

import inspect
import tempfile
from pathlib import Path
from types import SimpleNamespace

from typer.main import get_command

import acclimate
from acclimate.app.commands.cli import cli
from acclimate.app.commands.evaluate import Outcome
from acclimate.app.server import build
from acclimate.app.serving.service import Service, Terms
from acclimate.app.settings import Settings
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import method_summaries
from acclimate.core.contract.result import RESULT_FILES, Report
from acclimate.core.inference.drift import Drift
from acclimate.core.inference.model import OUTPUTS
from acclimate.core.report.writing import COLUMNS
from acclimate.tasks.store.workspace import Workspace

SNAPSHOT = Path(__file__).with_name("interface.txt")
NEEDS = " needs "
"""In a line, it joins a thing and an input that its callers must give."""


def released():
    return set(SNAPSHOT.read_text(encoding="utf-8").splitlines())


def breaks(before, now):
    """What is gone, and each input that something released did not need before."""
    demands = {line for line in now - before if NEEDS in line and line.split(NEEDS)[0] in before}
    return sorted({line for line in before - now if NEEDS not in line} | demands)


def current():
    with tempfile.TemporaryDirectory() as home:
        api = build(Workspace(Path(home))).openapi()
    service = (
        Service(SimpleNamespace(model=SimpleNamespace(classes=[], target_counts=[])), Terms("model", None, 1, 1))
        .app()
        .openapi()
    )
    return {
        *commands("acclimate", get_command(cli)),
        *routes("REST", api),
        *routes("serve-model", service),
        *model("settings", Settings, is_input=True),
        *model("config", JobConfig, is_input=True),
        *model("report.json", Report, is_input=False),
        *model("evaluate --json", Outcome, is_input=False),
        *model("monitor --json", Drift, is_input=False),
        *python_api(),
        *(f"model output {at}: {name}" for at, name in enumerate(OUTPUTS)),
        *(f"method {name}" for name in method_summaries()),
        *(f"result file {name}" for name in RESULT_FILES),
        *(f"predictions.csv column {at}: {name}" for at, name in enumerate(COLUMNS)),
    }


def python_api():
    owners = {"acclimate": {name: getattr(acclimate, name) for name in acclimate.__all__}}
    owners["Result"] = {name: each for name, each in vars(acclimate.Result).items() if not name.startswith("_")}
    for owner, members in owners.items():
        for name, member in members.items():
            yield (called := f"python {owner}.{name}")
            parameters = inspect.signature(member).parameters.values() if inspect.isfunction(member) else ()
            for at, each in enumerate(parameters):
                yield f"{called} {each.name}" + f", argument {at}" * (each.kind == each.POSITIONAL_OR_KEYWORD)
                if each.default is each.empty and each.kind != each.VAR_KEYWORD:
                    yield f"{called}{NEEDS}{each.name}"


def commands(name, command):
    yield name
    for at, parameter in enumerate(command.params):
        spellings = parameter.opts + parameter.secondary_opts
        kind = "flag" if getattr(parameter, "is_flag", False) else "value"
        for spelling in spellings if parameter.param_type_name == "option" else [f"argument {at}"]:
            yield f"{name} {spelling}: {kind}"
            if parameter.required:
                yield f"{name}{NEEDS}{spelling}"
        if parameter.envvar:
            yield f"{name} ${parameter.envvar}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", inner)


def routes(server, api):
    schemas, reached = api.get("components", {}).get("schemas", {}), set()
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            yield (route := f"{server} {method.upper()} {path}")
            for parameter in operation.get("parameters", []):
                if parameter["in"] == "header":
                    yield (
                        f"{route}{NEEDS}{parameter['name']}" if parameter["required"] else f"header {parameter['name']}"
                    )
                elif parameter["in"] != "path":
                    yield from shape(f"{route} ?{parameter['name']}", parameter["schema"], schemas, reached, True)
                    if parameter["required"]:
                        yield f"{route}{NEEDS}?{parameter['name']}"
            for kind, body in operation.get("requestBody", {}).get("content", {}).items():
                yield from shape(f"{route} takes {kind}", body["schema"], schemas, reached, True)
            for status, response in operation["responses"].items():
                for body in response.get("content", {}).values() if status.startswith("2") else ():
                    yield from shape(f"{route} gives {status}", body["schema"], schemas, reached, False)


def model(name, kind, is_input):
    schema = kind.model_json_schema(mode="validation" if is_input else "serialization")
    return shape(name, schema, schema.get("$defs", {}), set(), is_input)


def shape(name, schema, schemas, reached, is_input):
    """A line for each type and choice of `schema`, and of its fields. A named model's fields are listed once."""
    if "$ref" in schema:
        title = schema["$ref"].rsplit("/")[-1]
        yield f"{name}: {title}"
        if (title, is_input) not in reached:
            reached.add((title, is_input))
            yield from shape(title, schemas[title], schemas, reached, is_input)
    for option in schema.get("anyOf", []):
        yield from shape(name, option, schemas, reached, is_input)
    yield from (f"{name}: '{choice}'" for choice in schema.get("enum", []))
    if "items" in schema:
        yield from shape(f"{name}[]", schema["items"], schemas, reached, is_input)
    elif "properties" in schema:
        yield name
        for field, inner in schema["properties"].items():
            yield from shape(f"{name}.{field}", inner, schemas, reached, is_input)
        yield from (f"{name}{NEEDS}{field}" for field in schema.get("required", []) if is_input)
    elif "type" in schema and "enum" not in schema:
        yield f"{name}: {schema['type']}"


if __name__ == "__main__":
    before, now = released(), current()
    if broken := breaks(before, now):
        raise SystemExit("\n".join(["These would break a released program:", *broken]))
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(now)), encoding="utf-8")
