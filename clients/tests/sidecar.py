"""The real `leadkey serve` on the embedded engine, whose data and keys outlive a kill."""

import datetime
import json
import random
import secrets
import socket
import subprocess
import time
import uuid

import grpc
import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from driver import PROJECTS
from shop.v1 import shop_pb2, shop_pb2_grpc

SCHEMA = PROJECTS / "python/shop/v1/shop.proto"
CONFIG = """
schema.files = ["{schema}"]
listen = {{ grpc = "{address}", admin = "127.0.0.1:0" {tls} }}
backend = {{ kind = "embedded", path = "data" }}
auth.secret_file = "secret"
auth.issuers = [{{ issuer = "tests", audience = "shop", jwks = "jwks.json", tenant_claim = "tenant" }}]
budget.tenant = {{ read_units_per_second = 1000000, write_units_per_second = 1000000 }}
"""
KEY = ec.generate_private_key(ec.SECP256R1())


def token(tenant, scopes="catalog.write"):
    claims = {"iss": "tests", "aud": "shop", "exp": time.time() // 1 + 3600, "sub": "ada", "scope": scopes}
    return jwt.encode(claims | {"tenant": tenant}, KEY, "ES256")


def free_address(transport, folder):
    if transport == "unix":
        return f"unix:{folder}/{secrets.token_hex(3)}.sock"
    # Below the ports that the kernel hands out, so that it stays free while its server is down.
    for port in random.sample(range(20000, 32000), 100):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return f"127.0.0.1:{port}"
    raise RuntimeError("no free port")


def dial(address):
    if address.startswith("unix:"):
        return socket.socket(socket.AF_UNIX), address.removeprefix("unix:")
    return socket.socket(), ("127.0.0.1", int(address.rpartition(":")[2]))


class Sidecar:
    def __init__(self, folder, transport, tls=False):
        self.folder, self.transport, self.address = folder, transport, free_address(transport, folder)
        listen_tls = ', tls = { certificate = "tls.crt", key = "tls.key" }' if tls else ""
        (folder / "leadkey.toml").write_text(CONFIG.format(schema=SCHEMA, address=self.address, tls=listen_tls))
        (folder / "secret").write_text(secrets.token_hex(32))
        public = jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
        (folder / "jwks.json").write_text(json.dumps({"keys": [public]}))
        if tls:
            write_certificate(folder)
        apply = ["leadkey", "table", "apply", "--config=leadkey.toml"]
        subprocess.run(apply, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        self.start()

    def start(self):
        self.process = subprocess.Popen(["leadkey", "serve", "--config=leadkey.toml"], cwd=self.folder)
        for _ in range(3000):
            assert self.process.poll() is None, "the sidecar exited"
            probe, target = dial(self.address)
            with probe:
                if probe.connect_ex(target) == 0:
                    return
            time.sleep(0.01)
        self.kill()
        raise TimeoutError("the sidecar did not listen")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.process.terminate()
        assert self.process.wait() == 0
        self.start()

    def stock_call(self, method, request, tenant):
        """A call through a stock stub, on a connection of its own."""
        options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
        metadata = [("authorization", f"Bearer {token(tenant)}"), ("cache-control", "no-cache")]
        with grpc.insecure_channel(self.address, options) as channel:
            return getattr(shop_pb2_grpc.ShopStub(channel), method)(request, metadata=metadata, timeout=30)

    def new_tenant(self, stock):
        """A tenant whose one product is A1."""
        tenant = uuid.uuid4().hex
        product = shop_pb2.Product(sku="A1", stock=stock)
        self.stock_call("CreateProduct", shop_pb2.CreateProductRequest(product=product), tenant)
        return tenant

    def stock(self, tenant):
        return self.stock_call("GetProduct", shop_pb2.GetProductRequest(sku="A1"), tenant).stock

    def orders(self, tenant):
        return list(self.stock_call("ListOrders", shop_pb2.ListOrdersRequest(customer_id="ada"), tenant).orders)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


def write_certificate(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    (folder / "tls.crt").write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "tls.key").write_bytes(private)
