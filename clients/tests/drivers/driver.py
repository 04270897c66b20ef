"""The Python client's driver; with the argument `asyncio`, leadkey.aio's. ../driver.py describes the commands."""

import asyncio
import contextlib
import inspect
import statistics
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import grpc
import leadkey
import leadkey.aio
from google.rpc import status_pb2
from leadkey.testing import DevServer
from shop.v1 import shop_pb2, shop_pb2_grpc

IS_ASYNC = sys.argv[1:] == ["asyncio"]


async def settled(value):
    return await value if inspect.isawaitable(value) else value


def parse(method, request):
    return getattr(shop_pb2, f"{method}Request").FromString(bytes.fromhex(request))


def seconds(ms):
    return ms and int(ms) / 1000


class Driver:
    client = None
    watches = contextlib.AsyncExitStack()

    async def connect(self, address=None, timeout_ms="10000", attempts="5", ca=None, plaintext=""):
        if self.client:
            await settled(self.client.close())
        tls = ca and grpc.ssl_channel_credentials(Path(ca).read_bytes())
        kind = leadkey.aio.Client if IS_ASYNC else leadkey.Client
        self.client = kind(
            address, tls=tls, plaintext=bool(plaintext), timeout=seconds(timeout_ms), attempts=int(attempts)
        )

    async def caller(self, token=None, token_file=None, tenant=None, session=None):
        if token_file:
            read = Path(token_file).read_text
            token = (lambda: asyncio.to_thread(read)) if IS_ASYNC else read
        self.channel = self.client.caller(token, act_for=tenant, session=session)
        self.shop = shop_pb2_grpc.ShopStub(self.channel)

    async def call(self, method, request, key=None, header=None, value=None, timeout_ms=None, **more):
        metadata = [(name, text) for name, text in [("idempotency-key", key), (header, value)] if text is not None]
        stub = self.shop if hasattr(self.shop, method) else shop_pb2_grpc.AuditStub(self.channel)
        send = getattr(stub, method).with_call
        request = "text" if "unencodable" in more else parse(method, request)
        try:
            async with asyncio.timeout(seconds(more.get("cancel_ms"))):
                response, call = await settled(send(request, timeout=seconds(timeout_ms), metadata=metadata))
        except TimeoutError:
            return {"code": grpc.StatusCode.CANCELLED.value[0]}
        cache = dict(tuple(await settled(call.initial_metadata()))).get("leadkey-cache")
        return {"response": response.SerializeToString().hex(), "cache": cache, "session": self.channel.session}

    async def pages(self, request):
        arguments = self.shop.ListOrders, parse("ListOrders", request)
        pages = [page async for page in leadkey.aio.pages(*arguments)] if IS_ASYNC else leadkey.pages(*arguments)
        return {"pages": ",".join(page.SerializeToString().hex() for page in pages)}

    async def watch(self, method, request, timeout_ms=None, idle_ms="0"):
        send = getattr(shop_pb2_grpc.ChangesStub(self.channel), method)
        enter = self.watches.enter_async_context if IS_ASYNC else self.watches.enter_context
        made = send(parse(method, request), timeout=seconds(timeout_ms))
        await asyncio.sleep(seconds(idle_ms))
        self.changes = await settled(enter(made))

    async def next(self):
        response = await anext(self.changes) if IS_ASYNC else next(self.changes)
        return {"response": response.SerializeToString().hex()}

    async def unwatch(self):
        await self.watches.aclose()

    async def burst(self, request, count):
        requests = [parse("PlaceOrder", request)] * int(count)
        if IS_ASYNC:
            await asyncio.gather(*map(self.shop.PlaceOrder, requests))
        else:
            with ThreadPoolExecutor(len(requests)) as pool:
                list(pool.map(self.shop.PlaceOrder, requests))

    async def outcome(self, code, info):
        detail = {"type_url": "type.googleapis.com/google.rpc.ErrorInfo", "value": bytes.fromhex(info)}
        if error := leadkey.errors.from_status(status_pb2.Status(code=int(code), details=[detail])):
            assert error.reason == type(error).REASON
            raise error

    async def dev(self, arguments, scopes, claim):
        self.server = DevServer(*arguments.splitlines())
        token = self.server.token("acme", subject="ada", scopes=scopes.split(), claims={claim: "gold"})
        return {"address": self.server.address, "token": token}

    async def stop(self):
        self.server.close()

    async def race(self, address, token, method, request, count, fresh=""):
        request = parse(method, request)
        channel = (grpc.aio if IS_ASYNC else grpc).insecure_channel(address)
        stock = getattr(shop_pb2_grpc.ShopStub(channel), method)
        ours = getattr(shop_pb2_grpc.ShopStub(self.client.caller(token)), method)
        bearer = ("authorization", f"Bearer {token}")

        def call_stock():
            metadata = (bearer, ("idempotency-key", str(uuid.uuid4()))) if method == "PlaceOrder" else (bearer,)
            return stock(request, timeout=10, metadata=metadata)

        def call_ours():
            return (getattr(shop_pb2_grpc.ShopStub(self.client.caller(token)), method) if fresh else ours)(request)

        times = {call_stock: [], call_ours: []}
        for _ in range(2 * int(count)):
            for send, taken in times.items():
                start = time.perf_counter_ns()
                _ = await send() if IS_ASYNC else send()
                taken.append(time.perf_counter_ns() - start)
        await settled(channel.close())
        stock_ns, ours_ns = (statistics.median(taken[int(count) :]) for taken in times.values())
        return {"stock_ns": stock_ns, "ours_ns": ours_ns}


async def main():
    driver = Driver()
    while line := await asyncio.to_thread(sys.stdin.readline):
        arguments = dict(parse_qsl(line.strip(), keep_blank_values=True))
        try:
            answer = await getattr(driver, arguments.pop("op"))(**arguments) or {}
        except leadkey.LeadkeyError as error:
            answer = {
                "code": error.code().value[0],
                "reason": error.reason,
                "message": str(error),
                "field": error.field,
                "budget": error.budget,
                "retry_after_ms": error.retry_after and round(error.retry_after * 1000),
                "key": error.idempotency_key,
            }
        except (OSError, RuntimeError, ValueError) as error:
            answer = {"thrown": repr(error)}
        print(urlencode({name: value for name, value in answer.items() if value is not None}), flush=True)


asyncio.run(main())
