"""SEEBS and SEEBS+ (Herath et al., ICCV 2023): self-training on images that their free energy selects."""

from torch import Tensor
from torch.nn import functional

from core.methods.committee import Vote, committee_vote
from core.methods.energy import Scal, Scon, energy_selection, free_energy
from core.methods.method import Method, Signal, Terms, masked_mean
from core.training.modes import evaluating
from core.training.task import Batch, Task
from core.training.views import Views

WEIGHT = 0.1
"""Of each term beside the source's cross-entropy."""


class Seebs(Method):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.scal = Scal(task.config.seebs.momentum)

    def examine(self, rows: Tensor, clean: Tensor, views: Views) -> tuple[Vote, Tensor]:
        """The committee's vote, and F of the attention and the non-attention view `[B, 2]`."""
        masked = views.masked(rows)
        with evaluating(self.head):
            energies = free_energy(self.head(masked.attention))
        return committee_vote(clean, self.head(masked.committee)), energies

    def self_training_loss(self, vote: Vote, selected: Tensor) -> Tensor:
        """Eq. 9: L_u, the cross-entropy against ŷ, averaged over the `selected` `[B]`."""
        return masked_mean(self.cross_entropy(vote.logits, vote.label, reduction="none"), selected)

    def energy_losses(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        """From each domain's unmasked logits `[B, C]`."""
        return {"scal": WEIGHT * self.scal(source, target)}

    def adapt(self, batch: Batch, views: Views) -> Terms:
        labelled, target = self.head(views.augmented(batch.labelled)), self.head(views.clean(batch.unlabelled))
        vote, energies = self.examine(batch.unlabelled, target, views)
        r = energy_selection(energies)
        losses = {
            "classification": self.cross_entropy(labelled, batch.labels),
            "self-training": WEIGHT * self.self_training_loss(vote, vote.q & r),
            **self.energy_losses(labelled[self.task.is_source(batch.labelled)], target),
        }
        shares = {"selected": vote.q & r, "q": vote.q, "r": r}
        return Terms(losses, {name: passed.float().mean() for name, passed in shares.items()})

    def signals(self, rows: Tensor, views: Views) -> dict[str, Signal]:
        vote, energies = self.examine(rows, self.head(views.clean(rows)), views)
        r = energy_selection(energies)
        members = functional.one_hot(vote.members, self.task.classes).bool().unbind(1)
        return {
            "selected": Signal(vote.q & r, "Both q and r hold."),
            "q": Signal(vote.q, "Both masked views give the whole image's label, or its confidence is over 0.5."),
            "r": Signal(r, "The attended patches have a lower free energy than the ignored ones."),
            "free_energy_attention": Signal(energies[:, 0], "Of the most attended patches. Lower is more familiar."),
            "free_energy_non_attention": Signal(energies[:, 1], "Of the least attended patches."),
            **{
                f"committee_vote_{number}": Signal(member, f"The class that masked view {number} gives.")
                for number, member in enumerate(members, start=1)
            },
        }


class SeebsPlus(Seebs):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        options = task.config.seebs
        self.source_scon = Scon(task.classes, options.momentum, options.free_energy_share)
        self.target_scon = Scon(task.classes, options.momentum, options.free_energy_share)

    def energy_losses(self, source: Tensor, target: Tensor) -> dict[str, Tensor]:
        scon = {"scon source": WEIGHT * self.source_scon(source), "scon target": WEIGHT * self.target_scon(target)}
        return super().energy_losses(source, target) | scon
