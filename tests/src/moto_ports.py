"""For each line of input, serves a fresh moto account on a new port and prints the port. Ends with its input."""

import logging
import sys
import threading
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    create_backend_app,
)
from werkzeug.serving import make_server

MOTO = DomainDispatcherApplication(create_backend_app)
# moto's conditions and transactions are atomic only when requests take turns.
TURN = threading.Lock()


def account(number: int) -> WSGIApplication:
    def serve(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        environ["HTTP_X_MOTO_ACCOUNT_ID"] = f"{number:012}"
        with TURN:
            return list(MOTO(environ, respond))

    return serve


# A request that crashes moto is answered with HTTP 500, which the test sees.
logging.disable()
for number, _ in enumerate(sys.stdin, start=1):
    server = make_server("127.0.0.1", 0, account(number), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
