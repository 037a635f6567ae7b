import http.client
import json
import socket
from pathlib import Path

import psutil
import pytest

from orchestrator.web.app import MAX_BODY_SIZE
from orchestrator.web.commands import WRITES
from orchestrator.web.wire import STATIC
from tests.support.browser import Dashboard
from tests.support.programs import orchestrate

KEY = "sk-dummy-0123456789"
READS = (
    "project",
    "runs",
    "runs/x",
    "runs/x/task",
    "runs/x/spend",
    "spend",
    "frontier",
    "routing",
    "auto",
    "auto/runs",
)
KILL = json.dumps({"on": True})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("guarded")


@pytest.fixture(scope="module")
def dashboard(folder):
    with Dashboard(cwd=folder) as dashboard:
        yield dashboard
    assert dashboard.token not in dashboard.log and "Traceback" not in dashboard.log


def ask(dashboard, path, body=None, token=True, **headers):
    if token:
        headers["Authorization"] = f"Bearer {dashboard.token if token is True else token}"
    connection = http.client.HTTPConnection("127.0.0.1", dashboard.port, timeout=60)
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


@pytest.mark.parametrize("token", [None, "wrong", "é"])
def test_every_read_and_write_is_refused_without_the_token(dashboard, folder, token):
    assert {ask(dashboard, f"/api/{path}", token=token).status for path in READS} == {401}
    assert {ask(dashboard, f"/api/{path}", KILL, token=token).status for path in WRITES} == {401}
    assert ask(dashboard, "/", token=token).status == 401
    assert list(folder.iterdir()) == []


def test_a_token_in_the_address_opens_the_page_and_nothing_else(dashboard):
    assert ask(dashboard, f"/?token={dashboard.token}", token=None).status == 200
    assert ask(dashboard, f"/api/runs?token={dashboard.token}", token=None).status == 401


@pytest.mark.parametrize(
    "header",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(dashboard, folder, header):
    assert {ask(dashboard, path, **header).status for path in ("/", "/api/runs", "/static/main.js")} == {403}
    assert ask(dashboard, "/api/kill-switch", KILL, **header).status == 403
    assert list(folder.iterdir()) == []


def test_localhost_is_its_own_name_too(dashboard):
    own = f"localhost:{dashboard.port}"
    assert ask(dashboard, "/api/runs", Host=own, Origin=f"http://{own}").text == "[]"


def test_what_goes_out_without_the_token_is_only_the_package_s_own_files(dashboard):
    assert ask(dashboard, "/", token=None).text == (STATIC / "index.html").read_text()
    for path in STATIC.iterdir():
        assert ask(dashboard, f"/static/{path.name}", token=None).text == path.read_text()
    for path in ("/static/../guard.py", "/static/%2e%2e/guard.py", "/static/../api/runs"):
        assert ask(dashboard, path, token=None).status == 404


@pytest.mark.parametrize("path", ["/", "/api/runs", "/api/runs/x", "/nothing"])
def test_every_answer_forbids_outside_content_framing_caching_and_referrers(dashboard, path):
    headers = ask(dashboard, path).headers
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("no-referrer", "no-store")
    assert "Access-Control-Allow-Origin" not in headers


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"on": "yes"}', b'{"on": true, "off": 1}', b'{"\xff": 1}'])
def test_a_malformed_write_is_refused_with_a_message(dashboard, folder, body):
    answer = ask(dashboard, "/api/kill-switch", body)
    assert answer.status == 400 and json.loads(answer.text)["error"]
    assert list(folder.iterdir()) == []


def test_an_oversized_write_is_refused_before_it_is_sent(dashboard):
    assert ask(dashboard, "/api/approve", b"", **{"Content-Length": str(MAX_BODY_SIZE + 1)}).status == 413


def test_it_listens_on_loopback_only(dashboard):
    connections = psutil.Process(dashboard.process.pid).net_connections()
    assert [tuple(one.laddr) for one in connections if one.status == "LISTEN"] == [("127.0.0.1", dashboard.port)]


def test_a_key_pasted_into_the_config_or_the_settings_reaches_no_page(dashboard):
    Path(".planning").mkdir()
    Path(".planning/config.json").write_text(json.dumps({"model_overrides": {"gsd-planner": KEY}}))
    Path("orchestrator.toml").write_text(f'[auto]\npreset = "{KEY}"\n')
    with Dashboard(env={"OPENROUTER_API_KEY": KEY}) as other:
        assert other.token != dashboard.token
        for path in ("routing", "auto"):
            text = ask(other, f"/api/{path}").text
            assert KEY not in text and "[redacted:OPENROUTER_API_KEY]" in text


def test_a_browser_that_stalls_in_a_request_holds_up_neither_others_nor_ctrl_c():
    with Dashboard() as dashboard, socket.create_connection(("127.0.0.1", dashboard.port)) as stalled:
        headers = f"Host: 127.0.0.1:{dashboard.port}\r\nAuthorization: Bearer {dashboard.token}\r\nContent-Length: 9"
        stalled.sendall(f"POST /api/stop HTTP/1.1\r\n{headers}\r\n\r\n{{".encode())
        assert ask(dashboard, "/api/runs").status == 200
        dashboard.interrupt()
    assert dashboard.process.returncode == 130
    assert "Traceback" not in dashboard.log


def test_a_port_in_use_or_a_bad_table_is_a_clear_error(dashboard):
    Path("table.csv").write_text("task,model\n")
    for args, fault in (("--port", dashboard.port), "already in use"), (("--table", "table.csv"), "passed"):
        done = orchestrate("ui", *args)
        assert (done.returncode, done.stdout) == (2, "")
        assert fault in done.stderr and "Traceback" not in done.stderr
