"""SEEBS and SEEBS+ (Herath et al., ICCV 2023): self-training on images that their free energy selects."""

import torch
from torch import Tensor

from acclimate.core.contract.config import Selection
from acclimate.core.features.modes import evaluating
from acclimate.core.features.views import Views
from acclimate.core.methods.committee import Vote, committee_vote, vote_signals
from acclimate.core.methods.energy import Scal, Scon, energy_selection, free_energy
from acclimate.core.training.head import BatchNorm
from acclimate.core.training.method import Method, Signal, Terms, masked_mean
from acclimate.core.training.task import Batch, Task

WEIGHT = 0.1
"""Of each term beside the source's cross-entropy."""

_MEANINGS: dict[Selection, str] = {
    "joint": "Both q and r hold.",
    "conditional": "q holds.",
    "marginal": "r holds.",
    "high": "The attended patches have the higher free energy.",
    "joint-high": "q holds, and the attended patches have the higher free energy.",
    "none": "No image is selected.",
}


def select(rule: Selection, q: Tensor, energies: Tensor) -> Tensor:
    """Select by r·q (Eq. 8) or an ablation, from q `[B]` and F `[B, 2]` of the attention and non-attention views."""
    r, high = energy_selection(energies), energy_selection(energies.flip(1))
    rules = {"joint": q & r, "conditional": q, "marginal": r, "high": high, "joint-high": q & high, "none": q & False}
    return rules[rule]


class Seebs(Method):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.options = task.config.seebs

    def labelled_logits(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(embedding)
        return logits

    def member_logits(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head(embedding)
        return logits

    def examine(self, rows: Tensor, clean: Tensor, views: Views) -> tuple[Vote, Tensor]:
        """Return the committee's vote, and the free energies `[B, 2]` of the attention and non-attention views."""
        masked = views.masked(rows)
        with evaluating(self.head):
            energies = free_energy(self.head(masked.attention))
        committee = self.member_logits(masked.committee)
        vote = committee_vote(clean, committee)
        if self.options.selection in ("marginal", "high"):  # without q, many selected images have no agreeing member
            agreed = (vote.members == vote.label[:, None]).any(1, keepdim=True)
            vote = vote._replace(logits=torch.where(agreed, vote.logits, committee[:, 0]))
        return vote, energies

    def self_training_loss(self, vote: Vote, selected: Tensor) -> Tensor:
        """Return L_u (Eq. 9): the cross-entropy against ŷ, averaged over the `selected` `[B]`."""
        return masked_mean(self.cross_entropy(vote.logits, vote.label, reduction="none"), selected)

    def energy_losses(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Return the energy losses from each domain's unmasked logits `[B, C]`. Plain SEEBS has none."""
        return {}

    def adapt(self, batch: Batch, views: Views) -> Terms:
        labelled = self.labelled_logits(views.augmented(batch.labelled))
        target = self.head(views.clean(batch.unlabelled))
        vote, energies = self.examine(batch.unlabelled, target, views)
        selected = select(self.options.selection, vote.q, energies)
        losses = {
            "classification": self.cross_entropy(labelled, batch.labels),
            "self-training": WEIGHT * self.self_training_loss(vote, selected),
            **self.energy_losses(labelled[self.task.is_source(batch.labelled)], target),
        }
        shares = {"selected": selected, "q": vote.q, "r": energy_selection(energies)}
        return Terms(losses, {name: passed.float().mean() for name, passed in shares.items()})

    def signals(self, rows: Tensor, views: Views) -> dict[str, Signal]:
        vote, energies = self.examine(rows, self.head(views.clean(rows)), views)
        rule, votes = self.options.selection, vote_signals(vote)
        return {
            "selected": Signal(select(rule, vote.q, energies), _MEANINGS[rule]),
            "q": votes.pop("q"),
            "r": Signal(
                energy_selection(energies), "The attended patches have a lower free energy than the ignored ones."
            ),
            "free_energy_attention": Signal(energies[:, 0], "Of the most attended patches. Lower is more familiar."),
            "free_energy_non_attention": Signal(energies[:, 1], "Of the least attended patches."),
            **votes,
        }


class SeebsPlus(Seebs):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.scal = Scal(self.options.momentum)
        self.source_scon = Scon(task.classes, self.options.momentum, self.options.free_energy_share)
        self.target_scon = Scon(task.classes, self.options.momentum, self.options.free_energy_share)

    def energy_losses(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        scon = {}
        if self.options.normalisation == "scon":
            scon = {"scon source": WEIGHT * self.source_scon(source), "scon target": WEIGHT * self.target_scon(target)}
        return ({"scal": WEIGHT * self.scal(source, target)} if self.options.scal else {}) | scon


class NaiveSeebsPlus(SeebsPlus):
    """Pass each domain's logits through a BatchNorm of their own. The exported head ends in the target's."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.source_norm = BatchNorm(task.classes, affine=False)
        self.head.output = BatchNorm(task.classes, affine=False)

    def _raw_logits(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.head.classifier(self.head.features(embedding))
        return logits

    def fit_source(self, batch: Batch, views: Views) -> Terms:
        logits = self._raw_logits(views.augmented(batch.labelled))
        return Terms({"classification": self.cross_entropy(logits, batch.labels)})

    def labelled_logits(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.source_norm(self._raw_logits(embedding))
        return logits

    def member_logits(self, embedding: Tensor) -> Tensor:
        """Return the logits of masked views, which use the running statistics and leave them as they are."""
        with evaluating(self.head.output, gradients=torch.is_grad_enabled()):
            return super().member_logits(embedding)


def seebs_plus(task: Task) -> SeebsPlus:
    return NaiveSeebsPlus(task) if task.config.seebs.normalisation == "batch-norm" else SeebsPlus(task)
