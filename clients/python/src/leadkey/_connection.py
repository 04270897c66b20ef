"""Where a client connects, and how."""

import os
import re
from collections.abc import Sequence
from typing import Any

import grpc

_LOCAL = re.compile(r"unix:.+|(localhost|127(\.\d+){3}|\[::1\]):\d+")

ChannelOptions = Sequence[tuple[str, Any]]


class Connection:
    def __init__(
        self,
        address: str | None,
        tls: grpc.ChannelCredentials | None,
        plaintext: bool,
        timeout: float,
        attempts: int,
        options: ChannelOptions,
    ) -> None:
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
        }
        if is_local:
            defaults["grpc.enable_http_proxy"] = 0
        if self.address.startswith("unix:"):
            # The default is the socket's path, which HTTP/2 forbids.
            defaults["grpc.default_authority"] = "localhost"
        self.options = list((defaults | dict(options)).items())
