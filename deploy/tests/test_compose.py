"""The Compose file as Compose itself reads it, and the image on its own."""

import json
import os

import pytest
from conftest import serving
from image import Container, instruction
from keys import Authority, Issuer
from programs import DEPLOY, Failed, run
from werkzeug import Request, Response


def compose(**variables):
    command = ["docker-compose", f"--file={DEPLOY}/compose.yaml", "config", "--format=json"]
    return json.loads(run(*command, env={"PATH": os.environ["PATH"]} | variables))["services"]


def test_compose_needs_an_issuer():
    with pytest.raises(Failed, match="ISSUER"):
        compose()


def test_composes_services_create_the_tables_and_serve(image, tmp_path):
    @Request.application
    def discovery(request):
        return Response(
            issuer.jwks if request.path == "/keys" else json.dumps({"issuer": url, "jwks_uri": f"{url}keys"})
        )

    for name, text in (Authority().secret() | {"secret": "s" * 44}).items():
        (tmp_path / name).write_text(text)
    (tmp_path / "data").mkdir()

    def view(service):
        # The issuer's authority stands where the image has the public ones.
        mounts = [(tmp_path / "ca.crt", "/etc/ssl/certs/ca-certificates.crt", True)]
        mounts += [(tmp_path / it["source"], it["target"], it.get("read_only")) for it in service["volumes"]]
        mounts += [(tmp_path / it["source"], it["target"], True) for it in service.get("secrets", [])]
        return mounts, service["environment"]

    with serving(discovery, ssl_context=(tmp_path / "tls.crt", tmp_path / "tls.key")) as port:
        url = f"https://localhost:{port}/"
        issuer, services = Issuer(url, "shop"), compose(ISSUER=url)
        tables, leadkey = services["tables"], services["leadkey"]
        image.run(tables["command"], *view(tables))
        _, *check = leadkey["healthcheck"]["test"]
        assert check == json.loads(instruction("HEALTHCHECK").split("CMD")[1])
        assert check[:1] == json.loads(instruction("ENTRYPOINT"))
        with pytest.raises(Failed, match="no sidecar answers"):
            image.run(check[1:], *view(leadkey))
        server = Container(image, leadkey["command"], *view(leadkey))
        try:
            assert server.wait_until(lambda: image.run(check[1:], *view(leadkey))).strip() == "ready"
            create = ["call", "CreateProduct", '{"product": {"sku": "A1"}}', "--token", issuer.token()]
            assert "A1" in image.run(create)
        finally:
            assert server.stop() == 0


def test_dev_runs_in_the_image(image, tmp_path):
    server = Container(image, ["dev"], [(tmp_path, "/tmp", False)])
    try:
        assert "Anvil" in server.wait_until(lambda: image.run(["call", "GetProduct", '{"sku": "A1"}']))
    finally:
        assert server.stop() == 0
