"""The real binary, in the image's files, with the chart's own configuration, arguments, variables and mounts."""

import pytest
import yaml
from conftest import ISSUER
from keys import Authority
from pod import POD_IP, Pod
from programs import DEPLOY, SHOP, Failed, eventually, get, objects, render, render_job

NOTE = {"id": "1", "text": "hello"}
NOTES = yaml.safe_load((DEPLOY / "examples/notes.yaml").read_text())["files"]["notes/v1/notes.proto"]


@pytest.mark.parametrize("example", ["sidecar", "shared", "embedded"])
def test_each_example_serves_and_keeps_its_data_over_a_restart(launch, local, example):
    pod = launch(render(example, local()))
    assert [pod.probe("readinessProbe"), pod.probe("livenessProbe")] == [200, 200]
    pod.call("CreateNote", NOTE)
    assert pod.running.stop() == 0
    assert pod.start().call("GetNote", {"id": "1"}) == NOTE


def test_usage_needs_the_pods_loopback_and_an_operators_token(launch, local):
    pod = launch(render("shared", local()))
    pod.call("CreateNote", NOTE)
    assert "acme" in get("http://127.0.0.1:7071/usage", ISSUER.token(scope="leadkey.reports"))[1]
    assert get("http://127.0.0.1:7071/usage")[0] == 401
    with pytest.raises(OSError, match="refused"):
        get(f"http://{POD_IP}:7071/usage")
    for path in ["/usage", "/hot-keys"]:
        assert [pod.get(port, path)[0] for port in ["leadkey-probes", "leadkey-metrics"]] == [404, 404]
    assert pod.get("leadkey-probes", "/metrics")[0] == 404
    _, metrics = pod.get("leadkey-metrics", "/metrics")
    assert "CreateNote" in metrics and "acme" not in metrics


def test_leadkey_alone_holds_the_role_and_the_secret(launch, local, aws):
    pod = launch(render("sidecar", local(aws={"audience": "leadkey"})))
    pod.call("CreateNote", NOTE)
    asked = {(it["Action"], it["RoleArn"], it["WebIdentityToken"]) for it in aws.assumed}
    assert asked == {("AssumeRoleWithWebIdentity", "arn:aws:iam::123456789012:role/notes-leadkey", "token-for-leadkey")}
    assert {key[:4] for key in aws.access_keys} == {"ASIA"}
    mounts, env = pod.view("application")
    assert [(inside, read_only) for _, inside, read_only in mounts] == [("/run/leadkey", True)]
    assert list(env) == ["LEADKEY_ADDRESS"]
    assert pod.spec["automountServiceAccountToken"] is False
    assert (pod.folder / "leadkey-socket/grpc.sock").stat().st_mode & 0o777 == 0o666


def test_the_application_starts_while_the_issuer_is_down(launch, local):
    issuers = [{"issuer": "http://127.0.0.1:9/", "audience": "notes"}]
    pod = launch(render("sidecar", local(config={"auth": {"issuers": issuers}})))
    assert [pod.probe(f"{kind}Probe") for kind in ["startup", "liveness", "readiness"]] == [200, 200, 503]


def test_mutual_tls_needs_a_certificate_and_a_renewed_one_is_served(launch, local, secrets):
    secrets["clients-ca"] = {"ca.crt": secrets["client"]["ca.crt"]}
    rendered = render("shared", local(tls={"clientCaSecretName": "clients-ca"}))
    pod = launch(rendered)
    identity = ["--certificate", "/client/tls.crt", "--key", "/client/tls.key"]
    with pytest.raises(Failed):
        pod.call("CreateNote", NOTE)
    pod.call("CreateNote", NOTE, *identity)

    secrets["leadkey-tls"] = Authority().secret()
    secrets["client"]["ca.crt"] = secrets["leadkey-tls"]["ca.crt"]
    pod.update(rendered)
    assert eventually(lambda: pod.call("GetNote", {"id": "1"}, *identity)) == NOTE


def test_an_upgrade_of_the_schema_reaches_the_running_pod(launch, local):
    before = render("embedded", local())
    indexed = NOTES.replace('name: "notes"', 'name: "notes" index: { name: "newer" partition_key: "NewerPK" }')
    after = render("embedded", local({"notes/v1/notes.proto": indexed}))
    assert before["Deployment"] == after["Deployment"]
    pod = launch(before)
    pod.update(after)
    eventually(lambda: "leadkey_reload_failing 1" in pod.get("leadkey-metrics", "/metrics")[1])
    assert "newer" in pod.exec("table", "apply")
    eventually(lambda: "leadkey_reload_failing 0" in pod.get("leadkey-metrics", "/metrics")[1])
    assert pod.call("CreateNote", NOTE) == NOTE


def test_a_second_pod_on_the_engines_volume_does_not_start(launch, local):
    pod = launch(render("embedded", local()))
    with pytest.raises(Failed, match="in use"):
        pod.exec(*pod.leadkey["args"])
    assert pod.call("CreateNote", NOTE) == NOTE


def test_the_engine_is_restored_beside_its_data(launch, local):
    pod = launch(render("embedded", local()))
    pod.call("CreateNote", NOTE)
    backup = pod.exec("backup", "--to", "-", text=False)
    pod.call("CreateNote", {"id": "2"})
    pod.exec("restore", "--from", "-", "--to", "/var/lib/leadkey/restored", input=backup, text=False)
    pod.running.stop()
    pod = launch(render("embedded", local(config={"backend": {"path": "/var/lib/leadkey/restored"}})))
    assert pod.call("GetNote", {"id": "1"}) == NOTE
    with pytest.raises(Failed, match="NOT_FOUND"):
        pod.call("GetNote", {"id": "2"})


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_a_schema_file_is_passed_by_set_file(image, secrets, local, tmp_path, save):
    (tmp_path / "shop.proto").write_bytes(save(SHOP.read_text()).encode())
    values = local(config={"schema": {"files": ["shop/v1/shop.proto"]}, "limits": {"message_bytes": 2 << 20}})
    rendered = render("sidecar", values, "--set-file", rf"files.shop/v1/shop\.proto={tmp_path}/shop.proto")
    checked = Pod(image, rendered, secrets, tmp_path, None).exec("check", "--config", "leadkey.toml")
    assert "shop" in checked


def test_a_parent_chart_adds_the_sidecar_to_its_own_job(launch, local, tmp_path):
    rendered = objects(render_job(tmp_path, local()))
    assert "Deployment" not in rendered
    assert launch(rendered).call("CreateNote", NOTE) == NOTE
