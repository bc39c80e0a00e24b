"""A target's sites, when the user says that its folders are such. They could be classes, so it is never assumed."""

from collections.abc import Sequence

from acclimate.core.data.names import merge_spellings
from acclimate.core.errors import AcclimateError

MOST_SITES = 200
NO_SITE = "(in no folder)"


def sites_of(paths: Sequence[str], level: int) -> list[str]:
    """Return each path's site, which is its folder at `level`, where 1 is the top."""
    names = [folders[level - 1] if len(folders := path.split("/")[:-1]) >= level else NO_SITE for path in paths]
    merged = merge_spellings(names)
    sites = [merged[name] for name in names]
    if set(sites) == {NO_SITE}:
        raise AcclimateError(
            "bad_site_level",
            f"The target has no folders at level {level}. Level 1 is the top. Or leave site_level out.",
        )
    if len(set(sites)) > MOST_SITES:
        raise AcclimateError(
            "bad_site_level",
            f"The target has {len(set(sites)):,} folders at level {level}, and a job takes at most {MOST_SITES} sites. "
            "Choose a higher level.",
        )
    return sites
