"""A real kube-apiserver, with no nodes: it validates and admits, and runs nothing."""

import json
import os
import re

import pytest
from keys import Authority
from programs import CHART, DEPLOY, Failed, background, eventually, helm, render_job, run

MANUAL = DEPLOY.parent / "docs/deployment.md"
MONITORING = {"podMonitor": True, "prometheusRule": True, "dashboard": True, "labels": {"release": "prometheus"}}
OPTIONS = {
    "sidecar": {
        "replicas": None,
        "image": {"digest": "sha256:" + "0" * 64},
        "aws": {"audience": "leadkey"},
        "env": {"LEADKEY_FLEET__URL": {"secretKeyRef": {"name": "valkey", "key": "url"}}},
        "serviceAccount": {"name": "app", "annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/app"}},
        "podLabels": {"team": "notes"},
        "monitoring": MONITORING,
    },
    "shared": {
        "bindAddress": "::",
        "tls": {"clientCaSecretName": "clients"},
        "service": {"annotations": {"a": "b"}, "spec": {"type": "LoadBalancer"}},
        "pod": {"nodeSelector": {"pool": "data"}},
        "monitoring": {"metrics": False},
    },
    "embedded": {
        "storage": {"existingClaim": "restored"},
        "pod": {"volumes": [{"name": "backups", "persistentVolumeClaim": {"claimName": "backups"}}]},
        "volumeMounts": [{"name": "backups", "mountPath": "/backups"}],
    },
}


def kubectl(*arguments, given=None):
    return run("kubectl", *arguments, input=given and json.dumps(given))


def stand_in_definition(kind):
    """The Prometheus Operator's kinds, with no schema for their spec."""
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.monitoring.coreos.com"},
        "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": names, "versions": versions},
    }


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    for name, text in (Authority().secret() | {"tokens": "token,admin,1,system:masters"}).items():
        (folder / name).write_text(text)
    store, peer = "http://127.0.0.1:2379", "http://127.0.0.1:2380"
    etcd = f"""etcd --data-dir={folder}/etcd --listen-client-urls={store} --advertise-client-urls={store}
        --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"""
    server = f"""kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --token-auth-file={folder}/tokens
        --tls-cert-file={folder}/tls.crt --tls-private-key-file={folder}/tls.key --service-account-issuer=test
        --service-account-key-file={folder}/tls.crt --service-account-signing-key-file={folder}/tls.key"""
    address = {"server": "https://localhost:6443", "certificate-authority": f"{folder}/ca.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": address}],
        "users": [{"name": "test", "user": {"token": "token"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    with open(os.environ["KUBECONFIG"], "w") as file:
        json.dump(config, file)
    with background(*etcd.split()), background(*server.split()):
        eventually(lambda: kubectl("get", "--raw=/readyz"))
        for kind in ["PodMonitor", "PrometheusRule"]:
            kubectl("create", "--filename=-", given=stand_in_definition(kind))
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield


@pytest.fixture
def namespace():
    """The option for a new namespace, which admits only pods of the strictest Pod Security Standard."""
    metadata = {"generateName": "test-", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    given = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    return "--namespace=" + kubectl("create", "--filename=-", "--output=jsonpath={.metadata.name}", given=given)


def admit_pod(namespace):
    """Creates the Deployment's pod as its controller would, and checks that everything that selects pods finds it."""
    found = json.loads(kubectl("get", namespace, "deployments,services,pdb,podmonitors", "--output=json"))["items"]
    pod = {"apiVersion": "v1", "kind": "Pod"} | found[0]["spec"]["template"]
    pod["metadata"]["name"] = "pod"
    kubectl("create", namespace, "--filename=-", given=pod)
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    ports = {port["name"] for container in containers for port in container.get("ports", [])}
    for spec in (it["spec"] for it in found):
        assert spec["selector"].get("matchLabels", spec["selector"]).items() <= pod["metadata"]["labels"].items()
        assert {it["targetPort"] for it in spec.get("ports", [])} <= ports
        assert {it["port"] for it in spec.get("podMetricsEndpoints", [])} <= ports


@pytest.mark.parametrize("mode", ["sidecar", "shared"])
def test_the_plain_manifest_is_accepted(namespace, mode):
    kubectl(
        "apply", namespace, "--validate=strict", "--warnings-as-errors", f"--filename={DEPLOY}/manifests/{mode}.yaml"
    )
    admit_pod(namespace)


@pytest.mark.parametrize("example", OPTIONS)
def test_the_chart_installs_and_upgrades(namespace, example):
    helm("install", "notes", CHART, namespace, example=example)
    helm("upgrade", "notes", CHART, namespace, example=example, values=OPTIONS[example])
    manifest = run("helm", "get", "manifest", "notes", namespace)
    run("kubectl", "apply", "--server-side", "--dry-run=server", "--validate=strict", "--filename=-", input=manifest)
    admit_pod(namespace)


def test_uninstalling_keeps_the_engines_volume(namespace):
    helm("install", "notes", CHART, namespace, example="embedded")
    run("helm", "uninstall", "notes", namespace)
    assert kubectl("get", namespace, "deployments,pvc", "--output=name") == "persistentvolumeclaim/notes-leadkey\n"


def test_the_parent_charts_job_is_accepted(tmp_path):
    run("kubectl", "create", "--dry-run=server", "--validate=strict", "--filename=-", input=render_job(tmp_path, {}))


def test_the_manuals_commands_install_the_chart():
    commands = re.search(r"## Install the chart.*?```sh(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    run("bash", "-euc", commands, cwd=DEPLOY.parent)
    assert kubectl("get", "deployments", "--output=name") == "deployment.apps/notes-leadkey\n"


def test_this_cluster_does_refuse_a_lax_pod(namespace):
    values = {"containers": [{"name": "application", "image": "notes"}]}
    helm("install", "notes", CHART, namespace, example="sidecar", values=values)
    with pytest.raises(Failed, match="violates PodSecurity"):
        admit_pod(namespace)
