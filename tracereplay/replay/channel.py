"""Length-prefixed JSON over a socket. Nothing is unpickled, since one end is untrusted."""

import select
import socket
from collections.abc import Callable

from pydantic import BaseModel

_PREFIX_BYTES = 4
_LARGEST_MESSAGE = 64 << 20
_TICK_S = 0.1


class ClosedError(Exception):
    """The other end is gone."""


class GarbledError(Exception):
    """The other end sent something that is no message."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection

    def send(self, message: BaseModel) -> None:
        data = message.model_dump_json().encode()
        try:
            self.connection.sendall(len(data).to_bytes(_PREFIX_BYTES) + data)
        except OSError as error:
            raise ClosedError from error

    def receive(self, tick: Callable[[], None] | None = None) -> bytes:
        """`tick` is called often while waiting, and ends the wait by raising."""
        size = int.from_bytes(self._read(_PREFIX_BYTES, tick))
        if size > _LARGEST_MESSAGE:
            raise GarbledError
        return self._read(size, tick)

    def _read(self, size: int, tick: Callable[[], None] | None) -> bytes:
        data = bytearray()
        waiting = select.poll()
        waiting.register(self.connection, select.POLLIN)
        while len(data) < size:
            if tick:
                tick()
                if not waiting.poll(_TICK_S * 1000):
                    continue
            try:
                chunk = self.connection.recv(min(size - len(data), 1 << 20))
            except OSError as error:
                raise ClosedError from error
            if not chunk:
                raise ClosedError
            data += chunk
        return bytes(data)
