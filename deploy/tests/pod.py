"""What the kubelet does for Leadkey's containers, from the rendered objects alone: volumes, variables, order, probes."""

import json
import tempfile
from pathlib import Path

from image import Container
from programs import get

# Not 127.0.0.1, so that like a pod's address it misses what listens on loopback alone.
POD_IP = "127.0.0.2"


def publish(folder, files):
    """Replaces a volume's files at once, behind a symlink, as the kubelet does."""
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for path, text in files.items():
        (version / path).parent.mkdir(parents=True, exist_ok=True)
        (version / path).write_bytes(text.encode())
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    for entry in version.iterdir():
        if not (folder / entry.name).is_symlink():
            (folder / entry.name).symlink_to(f"..data/{entry.name}")


def select(data, source):
    return {item["path"]: data[item["key"]] for item in source["items"]} if "items" in source else data


class Pod:
    def __init__(self, image, rendered, secrets, folder, token):
        self.image, self.secrets, self.folder, self.token = image, secrets, folder, token
        self.spec = (rendered.get("Deployment") or rendered["Job"])["spec"]["template"]["spec"]
        self.containers = {it["name"]: it for it in self.spec.get("initContainers", []) + self.spec["containers"]}
        self.leadkey = self.containers["leadkey"]
        self.update(rendered)

    def update(self, rendered):
        for volume in self.spec["volumes"]:
            folder = self.folder / volume["name"]
            folder.mkdir(parents=True, exist_ok=True)
            files = {}
            for source in volume["projected"]["sources"] if "projected" in volume else [volume]:
                if found := source.get("configMap"):
                    assert found["name"] == rendered["ConfigMap"]["metadata"]["name"]
                    files |= select(rendered["ConfigMap"]["data"], found)
                if found := source.get("secret"):
                    files |= select(self.secrets[found.get("secretName") or found["name"]], found)
                if found := source.get("serviceAccountToken"):
                    files[found["path"]] = f"token-for-{found['audience']}"
            if files:
                publish(folder, files)

    def view(self, name):
        """A container's mounts and variables."""
        container = self.containers[name]
        mounts = [(self.folder / it["name"], it["mountPath"], it.get("readOnly")) for it in container["volumeMounts"]]
        return mounts, {it["name"]: it["value"].replace("$$", "$") for it in container["env"]}

    def exec(self, *arguments, container="leadkey", **options):
        return self.image.run(arguments, *self.view(container), **options)

    def start(self):
        if tables := self.containers.get("leadkey-tables"):
            self.exec(*tables["args"], container="leadkey-tables")
        self.running = Container(self.image, self.leadkey["args"], *self.view("leadkey"))
        self.running.wait_until(lambda: self.probe("startupProbe") == 200)
        return self

    def port(self, name):
        return next(port["containerPort"] for port in self.leadkey["ports"] if port["name"] == name)

    def get(self, port, path):
        return get(f"http://{POD_IP}:{self.port(port)}{path}")

    def probe(self, name):
        return self.get(**self.leadkey[name]["httpGet"])[0]

    def call(self, method, request, *options, token=None):
        """From the application's container in sidecar mode, and else from outside the pod, over TLS."""
        arguments = ["call", method, json.dumps(request), "--token", token or self.token, *options]
        if "application" in self.containers:
            return json.loads(self.exec(*arguments, container="application"))
        client = self.folder / "client"
        client.mkdir(exist_ok=True)
        publish(client, self.secrets["client"])
        arguments += ["--address", f"{POD_IP}:{self.port('grpc')}", "--ca", "/client/ca.crt"]
        return json.loads(self.image.run(arguments, [(client, "/client", True)]))
