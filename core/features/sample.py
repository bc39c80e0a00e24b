"""The images that a job learns from and judges itself by. Of any but a large domain, that is all of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from acclimate.core.arrays import Integers
from acclimate.core.contract.quality import SAMPLE
from acclimate.core.features.rows import Rows, balanced
from acclimate.core.measuring.sampling import uniform_draws

LEAST_PER_SITE = 1000  # a convention: enough to judge a site by itself


@dataclass(frozen=True)
class Sample:
    whole: Rows
    positions: Integers
    """In the whole target."""
    source_count: int | None = None
    """How many of the source's images it has, taken from each class in turn. By default it has all."""

    @classmethod
    def of(cls, whole: Rows) -> "Sample":
        """Sample the first images by hash, more of a small site, all labelled ones, and all that may be test images."""
        (names, sites), unlabelled = whole.sites, np.delete(np.arange(len(whole.target)), list(whole.given))
        least = min(LEAST_PER_SITE, SAMPLE // max(1, len(names)))
        of_sites = (np.flatnonzero(sites == site)[:least] for site in range(len(names)))
        drawn = unlabelled[: max(SAMPLE, len(whole.given))]  # labels must not crowd out the images that judge
        tests = np.flatnonzero(uniform_draws(image.sha256 for image in whole.target) < whole.test_shares)
        return cls(whole, np.unique(np.concatenate([drawn, np.fromiter(whole.given, int), tests, *of_sites])))

    @cached_property
    def places(self) -> Integers:
        """Return the position in the sample of each image of the whole target, or −1 if it is not there."""
        places = np.full(len(self.whole.target), -1)
        places[self.positions] = np.arange(len(self.positions))
        return places

    @cached_property
    def rest(self) -> Integers:
        """Return the positions of the target images that are not in the sample."""
        return np.flatnonzero(self.places < 0)

    @cached_property
    def rows(self) -> Rows:
        """Return the job's rows as if the sample were the whole target."""
        whole, (names, sites) = self.whole, self.whole.sites
        given = {int(self.places[position]): label for position, label in whole.given.items()}
        source = [whole.source[at] for at in np.sort(balanced(whole, self.source_count or len(whole.source)))]
        rows = replace(
            whole, source=source, target=[whole.target[position] for position in self.positions], given=given
        )
        vars(rows).update(sites=(names, sites[self.positions]), test_shares=whole.test_shares[self.positions])
        return rows
