"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Self

from grpc import aio

from ._call import Call, Identity, Metadata, StubMethod
from ._connection import Connection
from ._paging import Request, Response, next_request

__all__ = ["Caller", "Client", "pages"]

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


class _Method(StubMethod):
    __slots__ = ()

    async def __call__(self, request: Any, **options: Any) -> Any:
        return (await self.with_call(request, **options))[0]

    async def with_call(
        self, request: Any, *, timeout: float | None = None, metadata: Metadata | None = None, **rest: Any
    ) -> tuple[Any, "aio.UnaryUnaryCall[Any, Any]"]:
        """The response, and the last attempt with its headers."""
        method, source = self._method(), self._caller._token
        token = source if isinstance(source, str) else source()
        call = Call(self._caller, method, token if isinstance(token, str) else await token, timeout, metadata)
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


class Caller(Identity):
    """One identity in one tenant, whose reads see its own writes. Pass it to a stub in place of a channel."""

    _STUB_METHOD = _Method


async def pages(
    method: Callable[..., Awaitable[Response]], request: Request, **options: Any
) -> AsyncIterator[Response]:
    """Each page of a list, fetched when it is reached. `options`, such as `timeout`, go to each call."""
    wanted: Request | None = request
    while wanted is not None:
        page = await method(wanted, **options)
        wanted = next_request(wanted, page)
        yield page
