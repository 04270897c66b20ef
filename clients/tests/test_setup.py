"""Installing, connecting, and the test fixture."""

import json
import os
import subprocess
import urllib.request

import jwt
import pytest
from driver import PROJECTS, Driver
from shop.v1 import shop_pb2
from shop_calls import GET, RESTOCK
from sidecar import SCHEMA, Sidecar, dial, token, write_certificate

EXAMPLE = """\
in stock: 2
in stock: 1
in stock: 0
refused: OUT_OF_STOCK
orders on this page: 2
orders on this page: 1
"""


@pytest.mark.parametrize("language", ["python", "typescript", "go", "java"])
def test_the_readme_installs_the_client_and_runs_its_example(language):
    assert (PROJECTS / language / "readme.out").read_text().endswith(EXAMPLE)


def test_the_address_comes_from_the_environment(client, server):
    with Driver(client.name, LEADKEY_ADDRESS=server.address) as driver:
        driver.must("connect")
        driver.must("caller", token="t")
        assert "response" in driver.call(GET)
    assert len(server.requests) == 1


def test_tokens_leave_the_machine_in_the_clear_only_when_allowed(client, server):
    # Loopback still, in a spelling that the clients do not vouch for.
    address = server.address.replace("127.0.0.1", "LOCALHOST")
    assert "in the clear" in client.ask("connect", address=address).thrown
    client.must("connect", address=address, plaintext=1)


@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_tls_checks_the_server(client, tmp_path_factory, transport):
    trusted, stranger = tmp_path_factory.mktemp("tls"), tmp_path_factory.mktemp("tls")
    with Sidecar(trusted, transport, tls=True) as sidecar:
        address = sidecar.address.replace("127.0.0.1", "localhost")
        client.must("connect", address=address, ca=trusted / "tls.crt")
        client.must("caller", token=token("acme"))
        assert client.call(GET).reason == "NOT_FOUND"
        write_certificate(stranger)
        client.must("connect", address=address, ca=stranger / "tls.crt", timeout_ms=300)
        client.must("caller", token=token("acme"))
        error = client.call(GET)
        assert error.code in ("4", "14"), error


def test_the_fixture_serves_signs_and_stops(client):
    dev = client.must("dev", arguments=SCHEMA, scopes="", claim="plan")
    claims = jwt.decode(dev.token, options={"verify_signature": False})
    assert (claims["sub"], claims["plan"]) == ("ada", "gold")
    client.must("connect", address=dev.address)
    client.must("caller", token=dev.token)
    assert (client.call(GET).reason, client.call(RESTOCK).reason) == ("NOT_FOUND", "NOT_ALLOWED")
    client.must("stop")
    probe, target = dial(dev.address)
    with probe:
        assert probe.connect_ex(target) != 0


def test_the_fixture_says_what_is_wrong_with_a_schema(client, tmp_path):
    (tmp_path / "bad.proto").write_text('syntax = "proto3";\nmessage A { Missing a = 1; }\n')
    assert "bad.proto:2" in client.ask("dev", arguments=tmp_path / "bad.proto", scopes="", claim="plan").thrown


@pytest.fixture
def emulator():
    with subprocess.Popen(
        os.environ["LEADKEY_TEST_EMULATOR"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        yield process.stdout.readline().decode().strip()


def ask_dynamodb(endpoint, operation, **request):
    headers = {
        "content-type": "application/x-amz-json-1.0",
        "x-amz-target": f"DynamoDB_20120810.{operation}",
        "x-amz-date": "20270101T000000Z",
        "authorization": "AWS4-HMAC-SHA256 Credential=dummy/20270101/us-east-1/dynamodb/aws4_request, "
        "SignedHeaders=host, Signature=0",
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(endpoint, json.dumps(request).encode(), headers)) as response:
        return json.load(response)


def test_the_fixture_shares_an_emulator_with_other_code(client, emulator, tmp_path):
    arguments = f"{SCHEMA}\n--endpoint={emulator}\n--data={tmp_path}"
    dev = client.must("dev", arguments=arguments, scopes="catalog.write", claim="plan")
    key = {"PK": {"S": "T#acme#PRODUCT#A1"}, "SK": {"S": "PRODUCT"}}
    ask_dynamodb(
        emulator, "PutItem", TableName="shop", Item=key | {"entityType": {"S": "Product"}, "stock": {"N": "2"}}
    )
    client.must("connect", address=dev.address)
    client.must("caller", token=dev.token)
    assert client.call(RESTOCK).parse(shop_pb2.Product).stock == 7
    client.must("stop")
    assert ask_dynamodb(emulator, "GetItem", TableName="shop", Key=key)["Item"]["stock"] == {"N": "7"}
