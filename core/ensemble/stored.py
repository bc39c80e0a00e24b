"""An ensemble as the file from which a child job starts."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter

from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.result import Column
from acclimate.core.ensemble.ensemble import Ensemble, Sampled
from acclimate.core.features.embeddings import Embeddings

_SIGNALS = TypeAdapter(dict[str, Column])


class _Contents(BaseModel):
    """What a stored ensemble says of its arrays. Release 0.1.0, with one encoder, stored none."""

    encoders: dict[str, tuple[int, str, bool]]
    """The fields of `Embeddings` after its values."""
    reads: dict[str, str] = {}
    merits: dict[str, float] = {}
    student: str = ""


def save_ensemble(ensemble: Ensemble, file: Path) -> None:
    """A folder of weights goes by its own name, since a child job finds it in another place."""
    contents = _Contents(
        encoders={shown_name(name): (e.parts, e.family, e.is_exact) for name, e in ensemble.embeddings.items()},
        reads={candidate: shown_name(name) for candidate, name in ensemble.reads.items()},
        merits=ensemble.merits,
    )
    sampled = {}
    if ensemble.sampled:
        contents.student = shown_name(ensemble.sampled.student)
        sampled = {f"votes/{name}": votes for name, votes in ensemble.sampled.votes.items()}
        sampled["positions"] = ensemble.sampled.positions
    np.savez(
        file,
        allow_pickle=False,
        contents=np.frombuffer(contents.model_dump_json().encode(), dtype=np.uint8),
        source_labels=ensemble.source_labels,
        uncertainty=ensemble.uncertainty,
        signals=np.frombuffer(_SIGNALS.dump_json(ensemble.signals), dtype=np.uint8),
        **{_features_key(number): each.values for number, each in enumerate(ensemble.embeddings.values())},
        **{f"probabilities/{name}": values for name, values in ensemble.probabilities.items()},
        **{f"heads/{name}": values for name, values in ensemble.heads.items()},
        **sampled,
    )


def load_ensemble(file: Path, encoder: str) -> Ensemble:
    """`encoder` is the job's first, which a file of release 0.1.0 does not name."""
    names = {shown_name(encoder): encoder}
    with np.load(file) as stored:
        probabilities, heads, votes = (
            {key.removeprefix(prefix): stored[key] for key in stored.files if key.startswith(prefix)}
            for prefix in ("probabilities/", "heads/", "votes/")
        )
        contents = (
            _Contents.model_validate_json(stored["contents"].tobytes())
            if "contents" in stored
            else _Contents(encoders={encoder: (int(stored["parts"]), "", True)})
        )
        embeddings = {
            names.get(name, name): Embeddings(stored[_features_key(number)], *facts)
            for number, (name, facts) in enumerate(contents.encoders.items())
        }
        signals, labels = _SIGNALS.validate_json(stored["signals"].tobytes()), stored["source_labels"]
        reads = {candidate: names.get(name, name) for candidate, name in contents.reads.items()}
        student = names.get(contents.student, contents.student)
        sampled = Sampled(stored["positions"], votes, student) if student else None
        return Ensemble(
            embeddings,
            labels,
            probabilities,
            reads,
            contents.merits,
            signals,
            heads,
            stored["uncertainty"],
            sampled,
        )


def _features_key(number: int) -> str:
    return f"features {number}" if number else "features"
