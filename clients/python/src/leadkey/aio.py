"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Self

from grpc import aio

from ._call import Call, Identity, Metadata, StubMethod
from ._connection import Connection
from ._paging import Request, Response, next_request
from ._watch import Progress

__all__ = ["Caller", "Client", "Watch", "pages"]

Token = str | Callable[[], str | Awaitable[str]]


class Client(Connection[aio.Channel]):
    """A connection to Leadkey, for all the callers of one event loop."""

    _GRPC = aio

    def caller(self, token: Token, *, act_for: str | None = None, session: str | None = None) -> "Caller":
        """See `leadkey.Client.caller`. A token function may be `async`."""
        return Caller(self, token, act_for, session)

    async def close(self) -> None:
        await self.channel.close(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _current_token(caller: Identity) -> str:
    token: str | Awaitable[str] = caller._token if isinstance(caller._token, str) else caller._token()
    return token if isinstance(token, str) else await token


class _Method(StubMethod):
    __slots__ = ()

    async def __call__(self, request: Any, **options: Any) -> Any:
        return (await self.with_call(request, **options))[0]

    async def with_call(
        self, request: Any, *, timeout: float | None = None, metadata: Metadata | None = None, **rest: Any
    ) -> tuple[Any, "aio.UnaryUnaryCall[Any, Any]"]:
        """The response, and the last attempt with its headers."""
        method = self._method()
        call = Call(self._caller, method, await _current_token(self._caller), timeout, metadata)
        body = method.encode(request)
        rest.setdefault("wait_for_ready", True)
        while True:
            sent = method.send(body, timeout=call.time_left(), metadata=aio.Metadata(*call.metadata), **rest)
            try:
                response = await sent
            except aio.AioRpcError as failure:
                await asyncio.sleep(call.pause_after(failure))
                continue
            if method.writes:
                self._caller._keep_session(await sent.initial_metadata())
            return response, sent


class Watch:
    """The responses of a watch, which is resumed whenever it breaks off.

    `async with` enters once it is live, and ends it on leaving. Cancelling the task that reads it ends it too.
    """

    def __init__(self, caller: Identity, progress: Progress, options: dict[str, Any]) -> None:
        self._caller, self._progress, self._options = caller, progress, options
        self._sent: Any = None

    async def _open(self) -> None:
        while not self._progress.is_open:
            body, timeout, metadata = self._progress.attempt(await _current_token(self._caller))
            send = self._progress.method.send
            self._sent = send(body, timeout=timeout, metadata=aio.Metadata(*metadata), **self._options)
            try:
                async with asyncio.timeout(self._progress.time_to_open()):
                    self._progress.hear_headers(await self._sent.initial_metadata())
                if not self._progress.is_open:
                    await self._sent.read()
                    raise RuntimeError("the method is not one of Leadkey's watches")
            except aio.AioRpcError as failure:
                await asyncio.sleep(self._progress.pause_after(failure))
            except TimeoutError:
                self._sent.cancel()
                raise self._progress.too_late() from None
            except BaseException:
                self._sent.cancel()
                raise

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        while True:
            await self._open()
            try:
                response = await self._sent.read()
            except aio.AioRpcError as failure:
                await asyncio.sleep(self._progress.pause_after(failure))
                continue
            if response is aio.EOF:  # type: ignore[attr-defined,unused-ignore]
                raise StopAsyncIteration
            self._progress.hear(response)
            return response

    async def __aenter__(self) -> Self:
        await self._open()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._sent.cancel()


class _WatchMethod(StubMethod):
    __slots__ = ()

    def __call__(
        self, request: Any, *, timeout: float | None = None, metadata: Metadata | None = None, **rest: Any
    ) -> Watch:
        return Watch(self._caller, Progress(self._caller, self._method(streams=True), request, timeout, metadata), rest)


class Caller(Identity):
    """One identity in one tenant, whose reads see its own writes. Pass it to a stub in place of a channel."""

    _STUB_METHOD, _WATCH_METHOD = _Method, _WatchMethod


async def pages(
    method: Callable[..., Awaitable[Response]], request: Request, **options: Any
) -> AsyncIterator[Response]:
    """Each page of a list, fetched when it is reached. `options`, such as `timeout`, go to each call."""
    wanted: Request | None = request
    while wanted is not None:
        page = await method(wanted, **options)
        wanted = next_request(wanted, page)
        yield page
