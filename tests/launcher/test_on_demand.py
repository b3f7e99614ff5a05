import contextlib
import json
import os
import socket
import socketserver
import subprocess
import sys
import threading

import pytest

from searchpool.cli.app import run
from searchpool.config.home import Home
from searchpool.config.own_tokens import own_tokens
from searchpool.launcher import (
    Address,
    Gateway,
    GatewayError,
    announce,
    announced,
    command,
    ensure_running,
    find_all,
    find_running,
    identify,
    stop,
)
from searchpool.server.telemetry import LOG_FILE_BYTES
from tests.support.gateway import PATIENCE, Served, bearer, eventually
from tests.support.programs import NOBODY_LISTENS, free_port
from tests.support.sim import write_home

pytestmark = pytest.mark.usefixtures("stop_gateways")

# What a host leaves of the environment. The proxy leads nowhere, as in every test.
STRIPPED = {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ} | {
    "HTTPS_PROXY": NOBODY_LISTENS
}


@pytest.fixture
def files(home):
    return Home(home, home)


@pytest.fixture
def configure(sim, home):
    keys = [sim.tavily.add_key()]

    def write(port=0, **server):
        write_home(home, sim, tavily=keys, server={"port": port, **server})

    write()
    return write


def ask(files, *flags, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([*command(files), *flags], env=STRIPPED, **pipes, **options)


def answer(process):
    return process.communicate(timeout=PATIENCE)


def ok(body):
    return b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


@contextlib.contextmanager
def stranger(reply):
    """Another program's listener. `reply` maps the bytes that it received to those it sends."""
    heard = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            if received := self.request.recv(4096):
                heard.append(received)
                self.request.sendall(reply(received))

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield Address(*server.server_address), heard
        finally:
            server.shutdown()


def test_of_several_callers_at_once_one_starts_the_gateway(home, files, configure):
    callers = [ask(files) for _ in range(5)]
    [printed] = {answer(caller)[0] for caller in callers}
    [gateway] = find_all(files)
    assert json.loads(printed) == {
        "url": gateway.url,
        "token": own_tokens(files).by_name["local"].secret,
        "admin_token": gateway.admin_token,
    }
    assert (home / "gateway.log").read_text().count("Serving") == 1


def test_the_printed_token_searches_but_does_not_administer(home, files, configure):
    configure(require_token=True)
    token = answer(ask(files, "--token"))[0].strip()
    with contextlib.closing(Served(home, find_running(files).address.port)) as served:
        assert served.search().status_code == 401
        assert served.search(headers=bearer(token)).json()["provider"] == "tavily"
        assert served.http.post("/admin/stop", headers=bearer(token)).status_code == 401
    assert token not in (home / "gateway.log").read_text()


def test_a_tool_call_is_answered_even_if_another_program_has_the_port(files, configure):
    call = json.dumps({"name": "web_search", "arguments": {"query": "tides"}})
    with stranger(lambda _: ok(b"{}")) as (address, _):
        configure(port=address.port)
        caller = ask(files, "--host", "local", "--call", stdin=subprocess.PIPE)
        printed, errors = caller.communicate(call, PATIENCE)
    assert not errors
    assert json.loads(printed)["structuredContent"]["provider"] == "tavily"


def test_a_home_in_two_folders_survives_a_stripped_environment(home, configure, tmp_path):
    split = Home(home, tmp_path / "状态 folder")
    (tmp_path / "json.py").write_text("raise SystemExit('the working folder was imported')")
    printed, errors = answer(ask(split, cwd=tmp_path))
    assert not errors
    gateway = find_running(split)
    stop(gateway)
    assert json.loads(printed)["url"] == gateway.url
    assert sorted(file.name for file in home.iterdir()) == ["config.toml", "credentials.env"]


def test_finding_a_running_gateway_imports_only_the_standard_library(files, configure):
    ensure_running(files)
    python, *arguments = command(files)
    source = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    traced = subprocess.run(
        [python, "-S", "-X", "importtime", *arguments],
        env=STRIPPED | source,
        capture_output=True,
        text=True,
        check=True,
    )
    modules = {line.split("|")[-1].strip() for line in traced.stderr.splitlines()[1:]}
    packages = {module.partition(".")[0] for module in modules}
    assert packages - sys.stdlib_module_names == {"searchpool"}
    assert not packages & {"asyncio", "dataclasses", "http", "shutil", "ssl", "subprocess"}


def test_a_gateway_started_by_hand_on_another_port_is_used(files, configure, serve):
    served = serve()
    assert ensure_running(files).url == served.url
    port = free_port()
    assert ensure_running(files, port=port).address.port == port
    assert ensure_running(files).url == served.url


def test_serve_takes_the_port_from_a_gateway_started_on_demand(files, configure, serve):
    port = ensure_running(files).address.port
    serve(port=port)
    assert [(found.address.port, found.on_demand) for found in find_all(files)] == [(port, False)]


def test_stop_ends_the_gateway_and_may_be_repeated(files, configure, capsys):
    gateway = ensure_running(files)
    assert run(["stop"]) == run(["stop"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        f"Stopped the gateway at {gateway.url}.",
        "No gateway is running.",
    ]
    eventually(lambda: not announced(files))


def test_only_a_gateway_started_on_demand_exits_when_idle(files, configure, serve):
    by_hand = serve()
    on_demand = ensure_running(files, port=free_port())
    configure(idle_exit_ms=200)
    eventually(lambda: on_demand.address not in announced(files))
    assert [found.url for found in find_all(files)] == [by_hand.url]


def test_what_a_crash_leaves_behind_is_no_obstacle(home, files, configure, serve):
    crashed = serve()
    crashed.process.kill()
    crashed.process.wait()
    (home / "gateways" / "1.json").write_text("{")
    (home / "gateways" / "99999999.json").write_text('{"host": "127.0.0.1"}')
    (home / "admin-token.json").write_bytes(b"\0" * 80)
    gateway = ensure_running(files)
    assert announced(files) == [gateway.address]


def test_a_gateway_whose_files_were_deleted_is_found_again(home, files, configure):
    configure(port=free_port())
    first = ensure_running(files)
    for file in home / "admin-token.json", *(home / "gateways").iterdir():
        file.unlink()
    assert ensure_running(files).url == first.url
    assert (home / "gateway.log").read_text().count("Serving") == 1


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"[]", b'{"proof": 1}', b'{"proof": "00", "on_demand": true}']
)
def test_a_stranger_on_our_old_port_is_told_nothing(files, configure, gateway, capsys, body):
    gateway()  # So that there is an admin token to give away.
    with stranger(lambda _: ok(body)) as (address, heard):
        announce(files, address)
        assert run(["stop"]) == 0
    assert capsys.readouterr().out == "No gateway is running.\n"
    assert heard
    assert b"sp-" not in b"".join(heard)


def test_stop_sends_no_token_to_a_port_that_has_changed_hands():
    with stranger(lambda _: ok(b"{}")) as (address, heard):
        stop(Gateway(address, on_demand=True, admin_token="sp-admin-marker"))
    assert heard
    assert b"sp-" not in b"".join(heard)


def test_a_proof_passed_on_from_our_real_gateway_is_not_believed(files, configure, gateway):
    real = Address("127.0.0.1", gateway().port)

    def pass_on(request):
        with socket.create_connection(real) as onward, onward.makefile("rb") as reply:
            onward.sendall(request.replace(b"HTTP/1.1", b"HTTP/1.0"))
            return reply.read()

    with stranger(pass_on) as (address, heard):
        assert identify(files, address) is None
    assert heard
    assert identify(files, real)


def test_another_homes_gateway_is_not_ours(files, sim, tmp_path, configure, gateway, serve):
    gateway()
    write_home(tmp_path / "other", sim)
    assert identify(files, Address("127.0.0.1", serve(home=tmp_path / "other").port)) is None


def test_a_port_that_is_someone_elses_gives_a_message_and_no_token(files, configure):
    with stranger(lambda _: b"HTTP/1.0 404 Not Found\r\n\r\n") as (address, _):
        configure(port=address.port)
        printed, errors = answer(caller := ask(files, "--token"))
    assert (caller.returncode, printed) == (1, "")
    [line] = errors.splitlines()
    assert f"Port {address.port} on 127.0.0.1 is taken by another program" in line


def test_a_broken_config_is_reported_with_its_file_and_setting(files, configure):
    configure(require_tokens=True)
    with pytest.raises(GatewayError, match=r"(?s)config\.toml.*require_tokens") as raised:
        ensure_running(files)
    assert "Traceback" not in str(raised.value)


def test_the_log_file_stays_bounded(home, files, configure):
    script = f"""
import logging
from searchpool.config.home import Home
from searchpool.config.live import LiveConfig
from searchpool.server.telemetry import start_logging
start_logging(LiveConfig(Home.find()), Home.find().state_dir / "gateway.log")
for _ in range(50):
    logging.warning("x" * {LOG_FILE_BYTES // 10})
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    sizes = [file.stat().st_size for file in home.glob("gateway.log*")]
    assert len(sizes) == 2
    assert max(sizes) <= LOG_FILE_BYTES


def test_the_token_comes_as_soon_as_a_starting_gateway_holds_its_port(files, configure):
    with socket.create_server(("127.0.0.1", 0)) as still_loading:
        address = Address(*still_loading.getsockname())
        announce(files, address)
        printed, errors = answer(ask(files, "--token", "--port", str(address.port)))
    assert not errors
    assert printed.strip() == own_tokens(files).by_name["local"].secret


def test_an_old_announcement_gets_a_stranger_no_token(home, files, configure):
    with stranger(lambda _: ok(b"{}")) as (address, _):
        announce(files, address)
        os.utime(home / "gateways" / f"{address.port}.json", (0, 0))
        printed, errors = answer(ask(files, "--token", "--port", str(address.port)))
    assert not printed
    assert "taken by another program" in errors


def test_an_address_left_by_a_reboot_takes_little_of_a_hosts_time(files, configure, monkeypatch):
    """Windows goes on knocking at a closed port for two seconds."""
    announce(files, left := Address("127.0.0.1", free_port()))
    create_connection, waits = socket.create_connection, []

    def as_on_windows(address, timeout):
        if address[1] != left.port:
            return create_connection(address, timeout)
        waits.append(min(timeout, 2))
        raise TimeoutError

    monkeypatch.setattr(socket, "create_connection", as_on_windows)
    ensure_running(files)
    assert 0 < sum(waits) < 1
