"""A private `leadkey dev` for tests."""

import collections
import os
import subprocess
import threading
from collections.abc import Iterable, Mapping
from typing import Self

_PATIENCE_SECONDS = 60


class DevServer:
    """Runs `leadkey dev ARGUMENTS` on a free port, and returns once it serves.

    The program is $LEADKEY_BIN, else `leadkey` on PATH. With no arguments it serves the example shop.
    """

    address: str

    def __init__(self, *arguments: str | os.PathLike[str]) -> None:
        self._program = os.environ.get("LEADKEY_BIN") or "leadkey"
        self._process = subprocess.Popen(
            [self._program, "dev", "--listen=127.0.0.1:0", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self._output: collections.deque[str] = collections.deque(maxlen=500)
        self._is_ready, self._started = False, threading.Event()
        threading.Thread(target=self._read_output, daemon=True).start()
        self._started.wait(_PATIENCE_SECONDS)
        if not self._is_ready:
            self.close()
            raise RuntimeError(f"`leadkey dev` did not start:\n{''.join(self._output)}")

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._output.append(line)
                if line.startswith("grpc:"):
                    self.address = line.removeprefix("grpc:").strip()
                elif line.startswith("Ready."):
                    self._is_ready = True
                    self._started.set()
        self._started.set()

    def token(
        self,
        tenant: str = "acme",
        *,
        subject: str = "dev",
        scopes: Iterable[str] | None = None,
        claims: Mapping[str, str] | None = None,
    ) -> str:
        """A token that this server accepts. With `scopes` left out, it has every scope that the schema names."""
        command = [self._program, "token", f"--address={self.address}", f"--tenant={tenant}", f"--subject={subject}"]
        if scopes is not None:
            command += [f"--scope={scope}" for scope in list(scopes) or [""]]
        command += [f"--claim={name}={value}" for name, value in (claims or {}).items()]
        signed = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=_PATIENCE_SECONDS, check=False)
        if signed.returncode:
            raise RuntimeError(f"`leadkey token` failed:\n{signed.stderr}")
        return signed.stdout.strip()

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
