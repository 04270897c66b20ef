"""Relays HTTP/2 to a sidecar, and kills the sidecar at a chosen moment of the next call."""

import contextlib
import os
import socket
import threading

from sidecar import dial, free_address

PREFACE_BYTES, FRAME_HEADER_BYTES = 24, 9
DATA, HEADERS, END_STREAM = 0, 1, 1

REQUEST_SENT = "request-sent"
"""The write races the kill."""
BEFORE_RESPONSE = "before-response"
"""The write is committed, and the client hears nothing."""
WITHIN_RESPONSE = "within-response"
"""The write is committed, and the client gets only the response's headers."""


class Tripwire:
    def __init__(self, sidecar, moment):
        self.sidecar, self.moment = sidecar, moment
        self.address = free_address(sidecar.transport, sidecar.folder)
        self.restarted = threading.Event()
        self._listen()

    def _listen(self):
        listener, target = dial(self.address)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(target)
        listener.listen()
        self.sockets = [listener]
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                server, target = dial(self.sidecar.address)
                self.sockets += [client, server]
                server.connect(target)
                threading.Thread(target=self._relay, args=[client, server, True], daemon=True).start()
                threading.Thread(target=self._relay, args=[server, client, False], daemon=True).start()

    def _relay(self, source, sink, is_request):
        with contextlib.suppress(OSError), source.makefile("rb") as stream:
            if is_request:
                sink.sendall(stream.read(PREFACE_BYTES))
            while len(header := stream.read(FRAME_HEADER_BYTES)) == FRAME_HEADER_BYTES:
                frame, kind, flags = header + stream.read(int.from_bytes(header[:3])), header[3], header[4]
                if is_request:
                    trips = self.moment == REQUEST_SENT and kind == DATA and flags & END_STREAM
                else:
                    trips = self.moment is not None and kind == HEADERS
                    if trips and self.moment == REQUEST_SENT:
                        return  # The answer won the race, and is lost all the same.
                if not (trips and self.moment == BEFORE_RESPONSE):
                    sink.sendall(frame)
                if trips:
                    break
            else:
                return
            self._trip()

    def _trip(self):
        self.sidecar.kill()
        self._hang_up()
        self.moment = None
        self.sidecar.start()
        self._listen()
        self.restarted.set()

    def _hang_up(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        if self.address.startswith("unix:"):
            os.unlink(self.address.removeprefix("unix:"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert self.restarted.wait(60), "the sidecar was never killed"
        self._hang_up()
