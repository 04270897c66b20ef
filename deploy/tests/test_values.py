"""What the chart makes of its values, and which it refuses."""

import re
import tomllib

import pytest
import yaml
from programs import CHART, DEPLOY, Failed, helm, render, render_job, run

EMBEDDED = {"config": {"backend": {"kind": "embedded", "region": None}}, "aws": {"roleArn": ""}}
POD_ROLE = {"serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/app"}}}
CAP = {"budget": {"tiers": {"free": {"monthly": {"dollars": 5}}}}}
REGIONS = {"regions": ["us-east-1", "eu-west-1"]}

REFUSED = [
    ("embedded", {"replicas": 2}, "runs in one process"),
    ("embedded", {"replicas": None}, "runs in one process"),
    ("embedded", {"config": {"backend": {"path": "/var/lib/leadkey/../data"}}}, "the volume that lasts"),
    ("sidecar", EMBEDDED, "runs in one process"),
    ("shared", {"env": {"LEADKEY_BACKEND__KIND": "embedded"}}, "put it in config"),
    ("shared", {"tls": {"secretName": ""}}, "needs tls.secretName"),
    ("shared", {"config": {"listen": {"admin": "0.0.0.0:7071"}}}, "config.listen.admin is set by the chart"),
    ("shared", {"config": CAP}, "needs config.fleet"),
    ("shared", {"config": {"provision": REGIONS}}, "need config.control.region"),
    ("shared", {"config": {"provision": {"tables": {"notes": REGIONS}}}}, "need config.control.region"),
    ("shared", {"config": {"tables": {"leadkey_control": "control-{tenant}"}}}, "share the control table"),
    ("shared", {"config": {"auth": {"issuers": []}}}, "issuers is empty"),
    ("shared", {"config": {"schema": {"files": ["other.proto"]}}}, "not in files"),
    ("shared", {"files": {"../secrets/secret": ""}}, "must be a relative path"),
    ("shared", {"files": {"notes/v1/notes.proto": None}}, "nothing to serve|files/notes"),
    ("shared", {"secretName": ""}, "secretName is required"),
    ("shared", {"image": {"repository": ""}}, "image.repository is required"),
    ("shared", {"ports": {"metrics": 7070}}, "must differ"),
    ("shared", {"monitoring": {"metrics": False, "podMonitor": True}}, "needs monitoring.metrics"),
    ("shared", {"storage": {"existingClaim": "data"}}, "is for the embedded engine"),
    ("shared", {"replicaCount": 2}, "replicaCount"),
    ("shared", {"mode": "daemon"}, "mode"),
    ("sidecar", {"containers": []}, "needs the application's"),
    ("sidecar", {"tls": {"secretName": "tls"}}, "for mode `shared`"),
    ("sidecar", {"pod": {"shareProcessNamespace": True}}, "through /proc"),
    ("sidecar", POD_ROLE | {"aws": {"roleArn": ""}}, "gives its role to the application"),
    ("sidecar", POD_ROLE, "set aws.audience"),
    ("sidecar", {"serviceAccount": {"create": False, "name": "app"}}, "set aws.audience"),
]


@pytest.mark.parametrize(("example", "values", "cause"), REFUSED)
def test_unsafe_or_mistaken_values_are_refused_with_the_cause(example, values, cause):
    with pytest.raises(Failed, match=cause):
        render(example, values)


def test_a_parent_charts_workload_cannot_have_the_engine(tmp_path):
    with pytest.raises(Failed, match="needs the chart's own Deployment"):
        render_job(tmp_path, EMBEDDED)


def template(example, values=None):
    return render(example, values)["Deployment"]["spec"]["template"]


def test_the_sidecar_is_native_and_starts_before_the_applications_init_containers():
    spec = template("sidecar", {"pod": {"initContainers": [{"name": "migrate", "image": "notes"}]}})["spec"]
    order = [(it["name"], it.get("restartPolicy")) for it in spec["initContainers"]]
    assert order == [("leadkey", "Always"), ("migrate", None)]


def test_settings_keep_their_text_and_their_type():
    text = 'a "b" \\ \n\t[c] {{ .d }} <é😀> $(E) #'
    budget = {"overrides": {text: {"burst_seconds": 0.5, "daily": {"read_units": 10**12}, "shadow": False}}}
    config = {"budget": budget, "cache": {"max_mb": 64}, "tables": {"a.b": text}, "fleet": {"url": "redis://valkey"}}
    rendered = render("shared", {"config": config, "files": {"a/b.txt": text, "c/b.txt": ""}, "env": {"A": text}})
    data = rendered["ConfigMap"]["data"]
    settings = tomllib.loads(data["leadkey.toml"])
    assert settings["budget"]["overrides"] == budget["overrides"] and settings["tables"] == config["tables"]
    assert repr(settings["cache"]["max_mb"]) == "64"
    assert settings["fleet"]["expected_replicas"] == 3
    spec = rendered["Deployment"]["spec"]["template"]["spec"]
    files = {item["path"]: data[item["key"]] for item in spec["volumes"][0]["configMap"]["items"]}
    assert (files["a/b.txt"], files["c/b.txt"]) == (text, "")
    assert {"name": "A", "value": text.replace("$", "$$")} in spec["containers"][0]["env"]


def test_pods_are_replaced_only_for_settings_that_do_not_reload():
    fleet = {"fleet": {"url": "redis://valkey"}}
    before = template("shared", {"config": fleet})
    assert template("shared", {"config": fleet | CAP | {"tables": {"notes": "prod"}}, "replicas": 9}) == before
    assert template("shared", {"config": fleet | {"log": {"level": "debug"}}}) != before
    source = (DEPLOY.parent / "server/cli/src/config/mod.rs").read_text()
    reloaded = re.findall(r'"\w+"', re.search("const RELOADED.*", source)[0])
    assert f"fromJson) {' '.join(reloaded)} }}}}" in (CHART / "templates/_config.tpl").read_text()


def test_the_control_table_is_named_and_placed_in_config():
    config = {"provision": REGIONS, "tables": {"leadkey_control": "prod-control"}, "control": {"region": "us-east-1"}}
    settings = tomllib.loads(render("shared", {"config": config})["ConfigMap"]["data"]["leadkey.toml"])
    assert {section: settings[section] for section in config} == config


@pytest.mark.parametrize(
    ("example", "values", "memory"),
    [
        ("shared", {}, ["384Mi", "384Mi"]),
        ("shared", {"config": {"cache": {"max_mb": 1024}}}, ["2304Mi", "2304Mi"]),
        ("shared", {"config": {"limits": {"bytes_in_flight": 16 << 20}}}, ["336Mi", "336Mi"]),
        ("shared", {"files": {"big.proto": "bytes a = 1 [(leadkey.v1.field).large = {}];"}}, ["896Mi", "896Mi"]),
        ("embedded", {}, ["896Mi", "896Mi"]),
        ("shared", {"resources": {"limits": {"memory": "1Gi"}}}, ["1Gi", "1Gi"]),
        ("shared", {"resources": {"requests": {"memory": "1Gi"}}}, ["1Gi", "1Gi"]),
        ("shared", {"resources": {"requests": {"memory": "1Gi"}, "limits": {"memory": "2Gi"}}}, ["1Gi", "2Gi"]),
    ],
)
def test_memory_follows_the_settings_unless_it_is_given(example, values, memory):
    resources = template(example, values)["spec"]["containers"][0]["resources"]
    assert [resources[kind]["memory"] for kind in ["requests", "limits"]] == memory


def test_the_chart_lints_and_names_this_version(image):
    helm("lint", "--strict", "--kube-version=1.34.0", CHART, example="sidecar")
    assert image.run(["--version"]).split()[1] == yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]


@pytest.mark.parametrize("mode", ["sidecar", "shared"])
def test_the_plain_manifest_is_what_the_chart_renders(mode):
    plain, fresh = (DEPLOY / f"manifests/{mode}.yaml").read_text(), run(DEPLOY / "manifests/render", mode)
    assert list(yaml.safe_load_all(plain)) == list(yaml.safe_load_all(fresh)), "run deploy/manifests/render again"
