"""Where a client connects, and how."""

import functools
import os
import re
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Generic, TypeVar

import grpc

from ._method import describe

_LOCAL = re.compile(r"unix:.+|(localhost|127(\.\d+){3}|\[::1\]):\d+")

Channel = TypeVar("Channel")


class Connection(Generic[Channel]):
    """The part of a client that the blocking and asyncio ones share."""

    _GRPC: ModuleType
    channel: Channel
    """The stock channel, for health checks and reflection."""

    def __init__(
        self,
        address: str | None = None,
        *,
        tls: grpc.ChannelCredentials | None = None,
        plaintext: bool = False,
        timeout: float = 10,
        attempts: int = 5,
        options: Sequence[tuple[str, Any]] = (),
    ) -> None:
        """`address` is HOST:PORT or unix:PATH; the default is $LEADKEY_ADDRESS, else 127.0.0.1:7070. Another machine
        needs `tls`, or `plaintext`. `timeout` is in seconds, covers all attempts, and is for calls that bring none.
        `options` are gRPC's channel options.
        """
        self.address = address or os.environ.get("LEADKEY_ADDRESS") or "127.0.0.1:7070"
        is_local = _LOCAL.fullmatch(self.address)
        if not (is_local or tls or plaintext):
            raise ValueError(
                f"{self.address} is not a loopback HOST:PORT or unix:PATH: "
                "pass tls, or plaintext=True to send tokens in the clear"
            )
        if timeout <= 0 or attempts < 1:
            raise ValueError("timeout and attempts must be above zero")
        self.timeout, self.attempts = timeout, attempts
        defaults: dict[str, Any] = {
            # A sidecar is back in moments, and gRPC's own pauses grow to two minutes.
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 1000,
            # The sidecar bounds its pages, which can pass gRPC's 4 MB.
            "grpc.max_receive_message_length": -1,
            # A retry policy from DNS would resend writes.
            "grpc.service_config_disable_resolution": 1,
            # Without pings, a watch would wait for ever on a peer that has vanished.
            "grpc.keepalive_time_ms": 60_000,
            "grpc.keepalive_timeout_ms": 20_000,
            "grpc.http2.ping_timeout_ms": 20_000,
            # A watch sends no data, and by default gRPC then stops after two pings.
            "grpc.http2.max_pings_without_data": 0,
        }
        if is_local:
            defaults["grpc.enable_http_proxy"] = 0
        if self.address.startswith("unix:"):
            # The default is the socket's path, which HTTP/2 forbids.
            defaults["grpc.default_authority"] = "localhost"
        options = list((defaults | dict(options)).items())
        if tls:
            self.channel = self._GRPC.secure_channel(self.address, tls, options)
        else:
            self.channel = self._GRPC.insecure_channel(self.address, options)
        self._describe = functools.lru_cache(4096)(functools.partial(describe, self.channel))
