"""How many requests, and how many of their bytes, the node holds at one time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy

from kp_proto.errors import KPError


class Capacity:
    """For use on one event loop."""

    def __init__(self, requests: int, size: int, refusal: KPError) -> None:
        self._free_places, self._free_bytes, self._refusal = requests, size, refusal

    @contextmanager
    def place(self) -> Iterator[Callable[[int], None]]:
        """Hold a place for one request. Call what this yields with the size of each piece of its body."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            held += size
            self._free_bytes -= size
            if size and self._free_bytes < 0:
                raise copy(self._refusal)

        if not self._free_places:
            raise copy(self._refusal)
        self._free_places -= 1
        try:
            yield hold
        finally:
            self._free_places += 1
            self._free_bytes += held
