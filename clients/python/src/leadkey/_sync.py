"""The blocking client."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

import grpc

from ._call import Call, Identity, Metadata, StubMethod
from ._connection import Connection
from ._method import Method
from ._paging import Request, Response, next_request
from ._watch import Progress

Token = str | Callable[[], str]


class Client(Connection[grpc.Channel]):
    """A connection to Leadkey, for all of a process's callers and threads."""

    _GRPC = grpc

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


class _Method(StubMethod):
    __slots__ = ()

    def __call__(
        self, request: Any, timeout: float | None = None, metadata: Metadata | None = None, **rest: Any
    ) -> Any:
        method = self._method()
        if method.writes:
            return self.with_call(request, timeout, metadata, **rest)[0]
        # A read needs no response headers, and gRPC is quicker without them.
        return self._run(method, method.send, request, timeout, metadata, rest)

    def with_call(
        self, request: Any, timeout: float | None = None, metadata: Metadata | None = None, **rest: Any
    ) -> tuple[Any, grpc.Call]:
        method = self._method()
        response, sent = self._run(method, method.send.with_call, request, timeout, metadata, rest)
        self._caller._keep_session(sent.initial_metadata())
        return response, sent

    def _run(
        self,
        method: Method,
        send: Any,
        request: Any,
        timeout: float | None,
        metadata: Metadata | None,
        rest: dict[str, Any],
    ) -> Any:
        token = self._caller._token
        call = Call(self._caller, method, token if isinstance(token, str) else token(), timeout, metadata)
        body = method.encode(request)
        rest.setdefault("wait_for_ready", True)
        while True:
            try:
                return send(body, call.time_left(), call.metadata, **rest)
            except grpc.RpcError as failure:
                time.sleep(call.pause_after(failure))

    def future(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("for calls side by side, use leadkey.aio or a ThreadPoolExecutor")


class Watch:
    """The responses of a watch, which is resumed whenever it breaks off. Use it in a `with`, or `cancel` it."""

    _sent: Any

    def __init__(self, caller: Identity, progress: Progress, options: dict[str, Any]) -> None:
        self._caller, self._progress, self._options = caller, progress, options
        self._cancelled = threading.Event()
        self._open()

    def _open(self) -> None:
        while not self._cancelled.is_set():
            token = self._caller._token
            attempt = self._progress.attempt(token if isinstance(token, str) else token())
            self._sent = self._progress.method.send(*attempt, **self._options)
            self._progress.hear_headers(self._headers())
            if self._progress.is_open:
                break
            self._cancelled.wait(self._progress.pause_after(self._sent))
        if self._cancelled.is_set():
            self._sent.cancel()

    def _headers(self) -> Any:
        seconds = self._progress.time_to_open()
        if seconds is None:
            return self._sent.initial_metadata()
        # gRPC cannot wait for headers with a timeout.
        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), self._sent.cancel)
        timer.start()
        try:
            headers = self._sent.initial_metadata()
        finally:
            timer.cancel()
            timer.join()
        # Nobody else holds the watch before its first opening, so this was the timer.
        if self._sent.cancelled():
            raise self._progress.too_late()
        return headers

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while not self._cancelled.is_set():
            try:
                response = next(self._sent)
            except grpc.RpcError as failure:
                if not self._cancelled.is_set():
                    self._cancelled.wait(self._progress.pause_after(failure))
                    self._open()
            else:
                self._progress.hear(response)
                return response
        raise StopIteration

    def cancel(self) -> None:
        """Ends the iteration, from any thread."""
        self._cancelled.set()
        self._sent.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


class _WatchMethod(StubMethod):
    __slots__ = ()

    def __call__(
        self, request: Any, timeout: float | None = None, metadata: Metadata | None = None, **rest: Any
    ) -> Watch:
        """Returns once the watch is live."""
        return Watch(self._caller, Progress(self._caller, self._method(streams=True), request, timeout, metadata), rest)


class Caller(Identity):
    """One identity in one tenant, whose reads see its own writes. Pass it to a stub in place of a channel."""

    _STUB_METHOD, _WATCH_METHOD = _Method, _WatchMethod


def pages(method: Callable[..., Response], request: Request, **options: Any) -> Iterator[Response]:
    """Each page of a list, fetched when it is reached. `options`, such as `timeout`, go to each call."""
    wanted: Request | None = request
    while wanted is not None:
        page = method(wanted, **options)
        wanted = next_request(wanted, page)
        yield page
