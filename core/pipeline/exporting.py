"""Writing a network's backbone and neck as pieces of a graph, and checking the file that they make against torch."""

from copy import deepcopy
from importlib.metadata import version
from pathlib import Path

import onnx

from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.result import FORMAT_VERSION
from acclimate.core.encoders.licence import licence_of
from acclimate.core.export import parity
from acclimate.core.export.model import head_graph
from acclimate.core.export.neck import neck_graph
from acclimate.core.export.pieces import joined
from acclimate.core.export.tracing import backbone_piece, opinion_graph, preprocessing_of
from acclimate.core.features.rows import digest
from acclimate.core.learning.evidence import NetworkFacts, network_file
from acclimate.core.learning.head import probabilities
from acclimate.core.measuring.reliability import USUAL
from acclimate.core.pipeline.run import Run
from acclimate.core.pipeline.students import Student


def export_network(run: Run, student: Student, number: int, out: Path) -> NetworkFacts:
    backbone, config, rows = student.backbone, run.job.config, run.sample.whole
    encoder, neck, trained = backbone.encoder, backbone.neck, backbone.trained
    pieces = [out / network_file(number, part) for part in ("backbone.pb", "neck.pb")]
    pieces[0].write_bytes(backbone_piece(encoder.cpu(), run.cache if config.depth == "frozen" else None))
    encoder.to(run.device)
    opinion = opinion_graph(deepcopy(trained.method.head).cpu(), len(neck.mean)) if trained else onnx.GraphProto()
    pieces[1].write_bytes(opinion.SerializeToString() + neck_graph(neck, has_opinion=bool(trained)).SerializeToString())
    names = config.named_encoders | {"backbone": backbone.name}
    provenance = {
        "format_version": FORMAT_VERSION,
        "acclimate": version("acclimate"),
        "config": config.model_dump() | {key: shown_name(name) for key, name in names.items()},
        "source": {"images": len(rows.source), "sha256": digest(rows.source)},
        "target": {"images": len(rows.target), "sha256": digest(rows.target)},
    }
    metadata = {"preprocessing": preprocessing_of(encoder, config.decoding), "provenance": provenance}
    trial, head = out / "trial.onnx", head_graph(student.network.prior, USUAL).SerializeToString()
    with trial.open("wb") as file:
        file.writelines(joined([*pieces, head], metadata | {"classes": rows.classes})[1])
    checked, milliseconds = parity.check_parity(
        trial, run.rows.target[: parity.IMAGES], probabilities(student.scores[: parity.IMAGES])
    )
    trial.unlink()
    return NetworkFacts(
        exported=backbone.exported,
        licence=licence_of(backbone.name, encoder),
        parity=checked,
        metadata=metadata,
        size=pieces[0].stat().st_size,
        milliseconds=milliseconds,
    )
