"""PACMAC (Prabhu et al., NeurIPS 2022): self-training on images whose label survives masking."""

from torch import Tensor

from acclimate.core.features.views import Views
from acclimate.core.methods.committee import Vote, committee_vote, vote_signals
from acclimate.core.training.method import Method, Signal, Terms
from acclimate.core.training.task import Batch

WEIGHT = 0.1


class Pacmac(Method):
    def vote(self, rows: Tensor, views: Views) -> Vote:
        clean = self.head(views.clean(rows)).detach()
        return committee_vote(clean, self.head(views.masked(rows).committee))

    def self_training_loss(self, vote: Vote) -> Tensor:
        """Return Σ q·CE / B, where CE is the cross-entropy against the pseudo-label ŷ."""
        return (vote.q * self.cross_entropy(vote.logits, vote.label, reduction="none")).mean()

    def adapt(self, batch: Batch, views: Views) -> Terms:
        vote = self.vote(batch.unlabelled, views)
        losses = self.fit_source(batch, views).losses | {"self-training": WEIGHT * self.self_training_loss(vote)}
        return Terms(losses, dict.fromkeys(("selected", "q"), vote.q.float().mean()))

    def signals(self, rows: Tensor, views: Views) -> dict[str, Signal]:
        signals = vote_signals(self.vote(rows, views))
        return {"selected": signals.pop("q"), **signals}
