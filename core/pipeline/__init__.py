"""A job from start to end."""

SHOWN_NEIGHBOURS = 4
