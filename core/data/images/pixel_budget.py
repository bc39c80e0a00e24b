"""How many pixels are decoded at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Reserve = Callable[[int], None]
"""A reader calls it once, with its number of pixels, before it decodes them. It waits for room, or refuses."""


class PixelBudget:
    """Let threads decode in parallel while their images fit the budget. A larger image is decoded alone."""

    def __init__(self, pixels: int) -> None:
        self._total = self._free = pixels
        self._turn = threading.Lock()
        self._freed = threading.Condition()

    @contextmanager
    def hold(self, pixels: int) -> Iterator[None]:
        pixels = min(pixels, self._total)
        # Holding the turn while waiting keeps small images from overtaking a large one for ever.
        with self._turn, self._freed:
            self._freed.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._freed:
                self._free += pixels
                self._freed.notify()
