"""The blocking client."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

import grpc

from ._call import Call, Identity, Metadata
from ._connection import ChannelOptions, Connection
from ._method import Method, describe
from ._paging import Request, Response, next_request

Token = str | Callable[[], str]


class Client:
    """A connection to Leadkey, for all of a process's callers and threads.

    `address` is HOST:PORT or unix:PATH; the default is $LEADKEY_ADDRESS, else 127.0.0.1:7070. Another machine needs
    `tls`, or `plaintext`. `timeout` is in seconds, covers all attempts, and is for calls that bring none.
    `options` are gRPC's channel options.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        tls: grpc.ChannelCredentials | None = None,
        plaintext: bool = False,
        timeout: float = 10,
        attempts: int = 5,
        options: ChannelOptions = (),
    ) -> None:
        self._connection = to = Connection(address, tls, plaintext, timeout, attempts, options)
        channel = (
            grpc.secure_channel(to.address, tls, to.options) if tls else grpc.insecure_channel(to.address, to.options)
        )
        self.channel = channel
        """The stock channel, for health checks and reflection."""
        # A stub asks for every method when it is made, which can be once a request.
        self._method = functools.lru_cache(4096)(functools.partial(describe, channel))

    def caller(self, token: Token, *, act_for: str | None = None, session: str | None = None) -> "Caller":
        """A channel for stubs, whose calls carry one identity. It is cheap: make one for each request.

        `token` is a JWT or an `authorization` header, or a function that gives that identity's current one.
        """
        return Caller(self, token, act_for, session)

    def close(self) -> None:
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Caller(Identity):
    """One identity in one tenant, whose reads see its own writes. Pass it to a stub in place of a channel."""

    def __init__(self, client: Client, token: Token, act_for: str | None, session: str | None) -> None:
        self._connection, self._method = client._connection, client._method
        self._token, self._tenant, self.session = token, act_for, session

    def unary_unary(self, method: str, *codec: Any, **named: Any) -> "_Callable":
        return _Callable(self, self._method(method, *codec, **named))


class _Callable:
    __slots__ = ("_caller", "_method")

    def __init__(self, caller: Caller, method: Method) -> None:
        self._caller, self._method = caller, method

    def __call__(
        self, request: Any, timeout: float | None = None, metadata: Metadata | None = None, **rest: Any
    ) -> Any:
        return self.with_call(request, timeout, metadata, **rest)[0]

    def with_call(
        self, request: Any, timeout: float | None = None, metadata: Metadata | None = None, **rest: Any
    ) -> tuple[Any, grpc.Call]:
        method, token = self._method, self._caller._token
        call = Call(self._caller, method, token if isinstance(token, str) else token(), timeout, metadata)
        body = method.encode(request)
        rest.setdefault("wait_for_ready", True)
        while True:
            try:
                response, sent = method.send.with_call(body, call.time_left(), call.metadata, **rest)
            except grpc.RpcError as failure:
                time.sleep(call.pause_after(failure))
                continue
            if method.writes:
                call.keep_session(sent.initial_metadata())
            return response, sent

    def future(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("for calls side by side, use leadkey.aio or a ThreadPoolExecutor")


def pages(method: Callable[..., Response], request: Request, **options: Any) -> Iterator[Response]:
    """Each page of a list, fetched when it is reached. `options`, such as `timeout`, go to each call."""
    wanted: Request | None = request
    while wanted is not None:
        page = method(wanted, **options)
        wanted = next_request(wanted, page)
        yield page
