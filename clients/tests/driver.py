"""Speaks to the programs in drivers/, each of which does as it is told through one client.

A command and its answer are one line each, in the form of a URL's query, with messages in hex.

connect  [address timeout_ms attempts ca plaintext]  replaces the client
caller   token|token_file [tenant session]           replaces the caller
call     method request [key header value timeout_ms cancel_ms unencodable] -> response cache session
pages    request -> pages, joined by commas
watch    method request [timeout_ms]: answers once it is live;  next -> response;  unwatch: ends it, if there is one
         Python and Java also take idle_ms, for which the caller is too busy to attend to the watch
burst    request count: PlaceOrder, all at once; TypeScript also takes a method
outcome  code info: a batch's google.rpc.Status with that ErrorInfo
dev      arguments [scopes claim] -> address token, where the arguments are a line each;  stop: ends it
race     address token method request count [fresh] -> stock_ns ours_ns, the median times of a call

A LeadkeyError is answered with code reason message field budget retry_after_ms key, and any other with `thrown`.
"""

import os
import select
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

PROJECTS = Path(os.environ["LEADKEY_PROJECTS"])
COMMANDS = {
    "python": ("python", [".venv/bin/python", "driver.py"]),
    "asyncio": ("python", [".venv/bin/python", "driver.py", "asyncio"]),
    "python-oldest": ("python/oldest", [".venv/bin/python", "driver.py"]),
    "typescript": ("typescript", ["node", "dist/driver.js"]),
    "go": ("go", ["bin/driver"]),
    "java": ("java", ["java", "-cp", "target/classes:target/dependency/*", "Driver"]),
}
PATIENCE_SECONDS = 120


class Answer(dict):
    def __getattr__(self, name):
        return self.get(name, "")

    def parse(self, kind):
        assert "response" in self, self
        return kind.FromString(bytes.fromhex(self.response))


class Driver:
    def __init__(self, name, **environment):
        self.name = name
        folder, command = COMMANDS[name]
        self.process = subprocess.Popen(
            command,
            cwd=PROJECTS / folder,
            env=os.environ | {"PYTHONPATH": ""} | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def send(self, op, **arguments):
        if "request" in arguments:
            arguments["request"] = arguments["request"].SerializeToString().hex()
        print(urlencode({"op": op, **arguments}), file=self.process.stdin, flush=True)

    def receive(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], f"{self.name} did not answer"
        line = self.process.stdout.readline()
        assert line, f"{self.name} exited"
        return Answer(parse_qsl(line.strip(), keep_blank_values=True))

    def ask(self, op, **arguments):
        self.send(op, **arguments)
        return self.receive()

    def must(self, op, **arguments):
        answer = self.ask(op, **arguments)
        assert not (answer.code or answer.thrown), answer
        return answer

    def call(self, request, **options):
        return self.ask("call", method=method_of(request), request=request, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=PATIENCE_SECONDS)
        finally:
            self.process.kill()


def method_of(request):
    return type(request).__name__.removesuffix("Request")
