"""An HTTP connection that drops a client which stalls. uvicorn itself times only the pause between two requests."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol


class Connection(H11Protocol):
    patience = 10.0
    """Seconds, in which a client that is sending or receiving must move `least_bytes`."""
    least_bytes = 10_000  # Even a 2G phone is ten times as fast.
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._watch()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def _watch(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._received: int = 0
        self._unsent = self.transport.get_write_buffer_size()
        self._timer = self.loop.call_later(self.patience, self._check)

    def _check(self) -> None:
        """Drop the client if it sends or receives too slowly. One that waits for the model is never dropped."""
        is_sending = self.conn.their_state in (h11.IDLE, h11.SEND_BODY) and not self.flow.read_paused
        unsent = self.transport.get_write_buffer_size()
        is_receiving = 0 < unsent <= self._unsent
        if (is_sending or is_receiving) and self._received + max(0, self._unsent - unsent) < self.least_bytes:
            self.transport.abort()
        else:
            self._watch()
