"""The files in `deploy/`, with only their names, ports and paths changed."""

import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import trustme

from searchpool.config.home import Home
from searchpool.config.tokens import Tokens
from tests.support.gateway import PATIENCE, bearer, end
from tests.support.programs import free_port, require, wait_for_port
from tests.support.sim import DEFAULT_ACCESS, write_home

DEPLOY = Path(__file__).parent.parent / "deploy"
NAME = "search.example.com"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these files are for Linux")


def adapted(name, changes):
    text = (DEPLOY / name).read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit, program = tmp_path / "searchpool.service", Path(sys.executable).with_name("searchpool")
    unit.write_text(adapted(unit.name, {"/opt/searchpool/bin/searchpool": str(program)}))
    command = [require("systemd-analyze"), "verify", unit]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert unit.name not in run.stderr


@pytest.fixture
def nginx(tmp_path):
    """Starts it in front of two ports, and gives a client that checks its certificate."""
    authority, port, processes = trustme.CA(), free_port(), []
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")
    authority.configure_trust(trust := ssl.create_default_context())

    def start(first, second=None):
        """With one port, it is set up with nothing but `proxy_pass`."""
        changes = {
            "127.0.0.1:8437": f"127.0.0.1:{first}",
            "# server 10.0.0.2:8437": f"server 127.0.0.1:{second}",
            "listen 443": f"listen 127.0.0.1:{port}",
            "/etc/ssl/searchpool": str(tmp_path),
            "/var/log/nginx": str(tmp_path),
        }
        location = f"location / {{ proxy_pass http://127.0.0.1:{first}; }}"
        plain = f"server {{ listen 127.0.0.1:{port}; {location} }}"
        server = adapted("nginx.conf", changes) if second else plain
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (tmp_path / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; events {}\n"
            f"http {{ access_log off; {folders}\n{server} }}"
        )
        command = [require("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "main.log"]
        processes.append(subprocess.Popen(command))
        wait_for_port(port, processes[0])
        options = {"verify": trust, "trust_env": False, "timeout": PATIENCE}
        host = {"Host": f"{NAME}:{port}"}
        scheme = "https" if second else "http"
        return httpx.Client(base_url=f"{scheme}://127.0.0.1:{port}", headers=host, **options)

    yield start
    for process in processes:
        end(process)


def test_a_plain_proxy_lets_nobody_in(sim, home, gateway, nginx):
    write_home(home, sim, tavily=[sim.tavily.add_key()], server=DEFAULT_ACCESS)
    with nginx(gateway().port) as client:
        for path in "/search?q=tides", "/usage", "/metrics":
            reply = client.get(path)
            assert (reply.status_code, "searchpool tokens show" in reply.text) == (401, True)
    assert sim.calls == []


def test_nginx_ends_tls_passes_over_a_dead_gateway_and_logs_no_url(
    sim, home, gateway, nginx, tmp_path
):
    write_home(home, sim, tavily=[sim.tavily.add_key()], server={"allowed_hosts": [NAME]})
    token, search = Tokens(Home(home, home)).create("team"), {"query": "marker"}
    with nginx(dead := free_port(), gateway().port) as client:
        assert client.get(f"/t/{token}/search?q=marker&format=json").json()["results"]
        assert client.post("/v1/search", json=search, headers=bearer(token)).json()["sources"]
        own_page = bearer(token) | {"Origin": f"https://{client.headers['Host']}"}
        assert client.post("/search", json=search, headers=own_page).json()["results"]
        for host in NAME, "localhost":
            assert client.post("/search", json=search, headers={"Host": host}).status_code == 401
    logs = "".join(file.read_text() for file in tmp_path.glob("*.log"))
    assert f"127.0.0.1:{dead}, " in logs
    assert token not in logs
    assert "marker" not in logs
