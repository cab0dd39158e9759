"""The routes out of compose's `web` and `worker`. A relay's command runs as a plain process, on loopback."""

import os
import signal
import socket
import subprocess

import pytest
import yaml

from tests.support.compose import configure
from tests.support.environment import ROOT, program
from tests.support.links import free_port, wait_until_listening

EXAMPLE = ROOT / "deploy" / "relays.example.yml"


def configured(folder, *overrides):
    result = configure(folder, *overrides, SERVER_NAME="localhost", DATABASE_PASSWORD="something")
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)


@pytest.mark.parametrize("overrides", [(), (EXAMPLE,)], ids=["nothing set up", "three relays"])
def test_web_and_worker_have_no_route_out_but_the_relays(tmp_path, overrides):
    compose = configured(tmp_path, *overrides)
    services = compose["services"]
    internal = {name for name, network in compose["networks"].items() if network.get("internal")}
    assert all(set(services[name]["networks"]) <= internal for name in ("web", "worker", "db"))
    relays = {name for name, each in services.items() if "relayed" in each["networks"]} - {"web", "worker"}
    assert len(relays) == 3 * len(overrides) and not any("ports" in services[name] for name in relays)
    links = {f"{name}:{services[name]['environment']['HOST']}" for name in relays}
    assert set(services["web"].get("links", ())) == links >= set(services["worker"].get("links", ()))


def test_a_relay_reaches_the_listed_ports_of_its_host_and_no_other(tmp_path):
    program("socat")
    command = configured(tmp_path, EXAMPLE)["services"]["archive"]["command"]
    command = [word.replace("$$", "$").replace("0.0.0.0", "127.0.0.1") for word in command]
    servers = [socket.create_server(("127.0.0.5", free_port())) for _ in range(3)]
    *listed, unlisted = (server.getsockname()[1] for server in servers)
    variables = {"PATH": os.defpath, "HOST": "127.0.0.5", "PORTS": " ".join(map(str, listed))}
    with subprocess.Popen(command, env=variables, start_new_session=True) as relay:
        try:
            for server, port in zip(servers, listed, strict=False):
                server.settimeout(30)
                wait_until_listening(relay, port)
                server.accept()[0].close()
                with socket.create_connection(("127.0.0.1", port), 30) as client, server.accept()[0] as far:
                    client.sendall(b"?")
                    far.sendall(b"!")
                    assert (far.recv(1), client.recv(1)) == (b"?", b"!")
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", unlisted), 30)
        finally:
            os.killpg(relay.pid, signal.SIGTERM)
            for server in servers:
                server.close()
