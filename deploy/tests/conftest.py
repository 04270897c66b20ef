"""Run by .ci/deploy, on a network of their own: the pods bind the chart's fixed ports on every address."""

import logging
import os
import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest
from aws import Aws
from image import Image
from keys import Authority, Issuer
from moto.dynamodb.models import dynamodb_backends
from pod import Pod
from werkzeug.serving import make_server

ISSUER = Issuer("https://login.example.com/", "notes")


def pytest_sessionstart():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("run these tests with .ci/deploy, which gives them a network of their own", 2)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)


@contextmanager
def serving(application, **options):
    """Gives the port."""
    server = make_server("127.0.0.1", 0, application, **options)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    yield server.server_port
    server.shutdown()


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(os.environ["LEADKEY_BINARY"], tmp_path_factory.mktemp("image"))


@pytest.fixture
def aws():
    aws = Aws()
    with serving(aws) as port:
        # By name, so that the image's resolver is used.
        aws.url = f"http://aws.test:{port}"
        yield aws
    for account in dynamodb_backends.values():
        account.reset()


@pytest.fixture
def secrets():
    authority = Authority()
    return {"leadkey-secrets": {"secret": "s" * 44}, "leadkey-tls": authority.secret(), "client": authority.secret()}


@pytest.fixture
def local(aws):
    """Values that put the issuer and AWS on this machine."""

    def values(files=None, config=None, **others):
        config = {"auth": {"issuers": [ISSUER.settings]}} | (config or {})
        files = {"jwks.json": ISSUER.jwks} | (files or {})
        return {"files": files, "config": config, "env": {"AWS_ENDPOINT_URL": aws.url}} | others

    return values


@pytest.fixture
def launch(image, secrets, tmp_path):
    """Starts the pod of rendered objects. On DynamoDB it first creates the tables, as a pipeline would."""

    def start(rendered):
        pod = Pod(image, rendered, secrets, tmp_path, ISSUER.token())
        if "leadkey-tables" not in pod.containers:
            pod.exec("table", "apply")
        stack.callback(lambda: hasattr(pod, "running") and pod.running.stop())
        return pod.start()

    with ExitStack() as stack:
        yield start
