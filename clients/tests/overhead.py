"""Prints each client's time a call beside its stock stub's. docs/performance.md has the command and the method."""

import statistics
import tempfile
from pathlib import Path

from driver import Driver, method_of
from shop_calls import GET, ORDER
from sidecar import Sidecar, token

CASES = [(GET, {"count": 2000}), (GET, {"count": 2000, "fresh": 1}), (ORDER, {"count": 200})]
ROUNDS = 3


def race(driver, sidecar, request, options):
    bearer = token(sidecar.new_tenant(stock=10**9))
    times = []
    for _ in range(ROUNDS):
        driver.must("connect", address=sidecar.address)
        arguments = {"address": sidecar.address, "token": bearer, "method": method_of(request), "request": request}
        answer = driver.must("race", **arguments, **options)
        times.append((float(answer.stock_ns), float(answer.ours_ns)))
    stock = statistics.median(stock for stock, _ in times)
    added = statistics.median(ours / stock - 1 for stock, ours in times)
    return f"{stock / 1000:.0f} µs, {added:+.1%}"


if __name__ == "__main__":
    print("| Client | Cached read | The same, with a new caller and stub | Idempotent write |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Sidecar(Path(folder), "tcp") as sidecar:
        for name in ("python", "asyncio", "typescript", "go", "java"):
            with Driver(name) as driver:
                print("|", " | ".join([name, *(race(driver, sidecar, *case) for case in CASES)]), "|", flush=True)
