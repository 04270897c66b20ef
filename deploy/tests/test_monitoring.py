"""The alerts and the dashboard, against a real Prometheus that scrapes the real binary."""

import json
import re
import resource
import socket
from contextlib import suppress
from urllib.parse import urlencode

import pytest
import yaml
from conftest import ISSUER
from pod import POD_IP
from programs import CHART, DEPLOY, SHOP, Failed, background, eventually, get, render, run

ALERTS = CHART / "monitoring/alerts.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((CHART / "monitoring/dashboard.json").read_text())
PROMETHEUS = "127.0.0.1:9090"
NOBODY = "127.0.0.1:9"
# So that a cached read starts a reader of changes.
FEED = {"invalidate_cache": True}


def test_promtool_accepts_the_alerts_and_each_fires_when_it_should():
    run("promtool", "check", "rules", "--lint-fatal", ALERTS)
    cases = DEPLOY / "tests/alerts.yaml"
    run("promtool", "test", "rules", cases)
    assert {rule["alert"] for rule in RULES} == set(re.findall(r'alertname="(\w+)"', cases.read_text()))


def test_the_chart_carries_them_unchanged():
    rendered = render("shared", {"monitoring": {"prometheusRule": True, "dashboard": True}})
    assert rendered["PrometheusRule"]["spec"] == yaml.safe_load(ALERTS.read_text())
    assert json.loads(rendered["ConfigMap"]["data"]["leadkey.json"]) == DASHBOARD


def query(expression):
    status, text = get(f"http://{PROMETHEUS}/api/v1/query?{urlencode({'query': expression})}")
    assert status == 200, text
    return json.loads(text)["data"]["result"]


def let_prometheus_catch_up():
    """A rate needs two samples of a series."""

    def scrapes():
        return sum(int(it["value"][1]) for it in query("sum_over_time(up[1h])"))

    before = scrapes()
    eventually(lambda: scrapes() >= before + 3)


def refused(pod, reason, *call, **options):
    with pytest.raises(Failed, match=reason):
        pod.call(*call, **options)


def exercise_dynamodb(pod, aws):
    pod.call("CreateNote", {"id": "1"})
    for _ in range(4):
        pod.call("GetNote", {"id": "1"})
    refused(pod, "BAD_TOKEN", "GetNote", {"id": "1"}, token="nonsense")
    refused(pod, "BAD_REQUEST", "CreateNote", {"id": "2", "text": "long" * 1000})
    refused(pod, "OVER_BUDGET", "CreateNote", {"id": "2"}, token=ISSUER.token("stopped"))
    for aws.fault, reason in [("ThrottlingException", "THROTTLED"), ("AccessDeniedException", "BACKEND_UNAVAILABLE")]:
        refused(pod, reason, "GetNote", {"id": "2"})
    aws.fault = None
    with socket.create_connection((POD_IP, pod.port("grpc"))) as plain, suppress(OSError):
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        plain.recv(1)
    # As on a full disk.
    resource.prlimit(pod.running.pid, resource.RLIMIT_FSIZE, (0, 0))
    pod.call("CreateNote", {"id": "3"})
    for slow in ["leadkey_budget_save_failures_total", "leadkey_spans_dropped_total"]:
        eventually(lambda slow=slow: query(slow))


def exercise_engine(pod):
    keys = {"PK": {"S": "T#acme#CUSTOMER#ann"}, "SK": {"S": "ORDER#1"}}
    bad = {
        "PK": {"S": "T#acme#PRODUCT#A1"},
        "SK": {"S": "PRODUCT"},
        "entityType": {"S": "Product"},
        "stock": {"S": "x"},
    }
    (pod.folder / "leadkey-state/items.json").write_text(json.dumps([keys | {"entityType": {"S": "Other"}}, bad]))
    pod.exec("load", "--table=shop", "/var/lib/leadkey/items.json")
    pod.call("ListOrders", {"customer_id": "ann"})
    refused(pod, "BAD_STORED_ITEM", "GetProduct", {"sku": "A1"})
    eventually(lambda: query("leadkey_engine_writable"))
    eventually(lambda: query("leadkey_feed_behind_seconds and leadkey_feed_readers > 0"))


def test_every_panel_has_data_and_every_alert_reads_real_series(launch, local, aws, tmp_path):
    scrape = {"job_name": "leadkey", "scrape_interval": "250ms", "static_configs": [{"targets": [f"{POD_IP}:7073"]}]}
    (tmp_path / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [scrape]}))
    options = [f"--config.file={tmp_path}/prometheus.yaml", f"--storage.tsdb.path={tmp_path}/series"]
    trusted = {"tenants": ["*"], "scopes": ["*"]}
    issuers = [ISSUER.settings | trusted, {"issuer": f"http://{NOBODY}/", "audience": "notes"} | trusted]
    troubled = {
        "auth": {"issuers": issuers},
        "feed": FEED,
        "fleet": {"url": f"redis://{NOBODY}"},
        "tracing": {"endpoint": f"http://{NOBODY}", "sample_ratio": 1},
        "limits": {"message_bytes": 1000},
        "budget": {
            "tenant": {"daily": {"dollars": 1}},
            "overrides": {"stopped": {"write_units_per_second": 0}},
            "total": {"read_units_per_second": 0, "shadow": True},
        },
    }
    with background("prometheus", *options, f"--web.listen-address={PROMETHEUS}"):
        pod = launch(render("shared", local(config=troubled)))
        eventually(lambda: get(f"http://{PROMETHEUS}/-/ready")[0] == 200)
        exercise_dynamodb(pod, aws)
        let_prometheus_catch_up()
        pod.running.stop()
        shop = local({"shop.proto": SHOP.read_text()}, {"schema": {"files": ["shop.proto"]}, "feed": FEED})
        exercise_engine(launch(render("embedded", shop)))
        let_prometheus_catch_up()
        check_panels()
        check_alerts()


def check_panels():
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            expression = re.sub(r"\$(job|method)", ".+", target["expr"]).replace("$__rate_interval", "10m")
            # The first pod has gone, and its gauges with it.
            found = query(f"count_over_time(({expression})[10m:1s])")
            assert found, f"{panel['title']} shows nothing: {expression}"
            assert set(re.findall("{{(.+?)}}", target["legendFormat"])) <= set(found[0]["metric"]), panel["title"]


def check_alerts():
    reasons = (DEPLOY.parent / "docs/wire.md").read_text()
    for rule in RULES:
        grouped = {label for by in re.findall(r"by \((.+?)\)", rule["expr"]) for label in by.split(", ")}
        for name, label, values in re.findall(r'(leadkey_\w+)(?:{(\w+)=~?"(.+?)"})?', rule["expr"]):
            found = query(f"last_over_time({name}[10m])")
            assert found, f"{rule['alert']} reads {name}, which does not exist"
            assert (grouped | {label}) - {"", "namespace"} <= set(found[0]["metric"]), rule["alert"]
            assert all(f"`{value}`" in reasons for value in values.split("|") if value), rule["alert"]
    assert query(next(rule["expr"] for rule in RULES if rule["alert"] == "LeadkeyBadStoredItem"))
