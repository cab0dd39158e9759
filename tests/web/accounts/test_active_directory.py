"""Active Directory's own attributes and matching rules, against Samba as a domain controller."""

import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from app.clinic.links.sign_on.directory import DIRECTORY, authenticate, look_up
from tests.support.environment import program, require
from tests.support.links import authority_pem, set_up, wait_until_listening, write_certificate
from tests.support.sign_on import BASE

PASSWORD = "Pässword-of-3-kinds"
LDAP_PORTS = (389, 636, 3268, 3269)  # Samba can use no others


@pytest.fixture
def samba_tool():
    """Runs samba-tool on a new domain, whose LDAP service alone is listening on loopback."""
    require(os.geteuid() == 0, "root, for Samba's ports")
    for port in LDAP_PORTS:
        socket.create_server(("127.0.0.1", port)).close()  # fails if another server has it
    with tempfile.TemporaryDirectory(prefix="samba-") as name:  # short, for its sockets' paths
        folder = Path(name)
        certificate, key = write_certificate(folder)
        key.chmod(0o600)
        (folder / "ca.pem").write_text(authority_pem())
        options = {
            "interfaces": "127.0.0.1",
            "bind interfaces only": "yes",
            "server services": "ldap",
            "vfs objects": "acl_xattr xattr_tdb",
            "tls certfile": certificate,
            "tls keyfile": key,
            "tls cafile": folder / "ca.pem",
            "pid directory": folder,
            "ncalrpc dir": folder / "rpc",
            "log file": folder / "log",
        }
        given = [f"--option={option}={value}" for option, value in options.items()]
        configuration = f"--configfile={folder}/etc/smb.conf"

        def run(*words):
            subprocess.run([program("samba-tool"), *words], check=True, capture_output=True)

        domain = ("--realm=HOSPITAL.TEST", "--domain=HOSPITAL", "--host-name=dc", "--host-ip=127.0.0.1")
        empty = f"--configfile={os.devnull}"
        run("domain", "provision", empty, f"--targetdir={folder}", "--dns-backend=NONE", *domain, *given)
        command = [program("samba"), "--foreground", "--model=single", configuration, *given]
        with subprocess.Popen(command) as server:
            try:
                wait_until_listening(server, 636)
                yield lambda *words: run(*words, configuration)
            finally:
                server.kill()


def test_nested_groups_and_disabled_and_expired_accounts(samba_tool, clinic):
    samba_tool("user", "add", "foredose", PASSWORD)
    samba_tool("user", "add", "Olga", PASSWORD, "--given-name=Olga", "--surname=Brønn (RT)")
    for group, member in ("Consultants", "Olga"), ("Oncologists", "Consultants"):
        samba_tool("group", "add", group)
        samba_tool("group", "addmembers", group, member)
    link = set_up(
        clinic,
        DIRECTORY,
        product="active-directory",
        urls=["ldaps://127.0.0.1"],
        bind_dn="foredose@hospital.test",
        bind_password=PASSWORD,
        people_dn=BASE,  # the root, whose answers include referrals
        oncologist_groups=[f"cn=Oncologists,cn=Users,{BASE}"],
        admin_groups=[f"cn=Domain Admins,cn=Users,{BASE}"],
        ca_certificates=authority_pem(),
    )
    assert "accepts the service account" in DIRECTORY.test(link)
    olga = authenticate(link, "olga", PASSWORD)
    assert (olga.name, olga.roles) == ("Olga", ("oncologist",))
    assert authenticate(link, "olga", "wrong") is None
    for change, roles in (
        (("setexpiry", "Olga", "--days=0"), ()),
        (("setexpiry", "Olga", "--days=1"), ("oncologist",)),
        (("disable", "Olga"), ()),
    ):
        samba_tool("user", *change)
        assert look_up(link, olga.subject).roles == roles
