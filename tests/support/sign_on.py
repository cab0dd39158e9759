"""A hospital's sign-on, on loopback: OpenLDAP's slapd, and the certified OpenID provider `oidc-provider`."""

import json
import shutil
import ssl
from pathlib import Path

import httpx2
import ldap3

from app.clinic.accounts.roles import ROLES
from app.clinic.links.sign_on.directory import DIRECTORY
from app.clinic.links.sign_on.provider import PROVIDER
from app.formats.whole_files import replacing
from tests.support.environment import program, require
from tests.support.links import (
    Server,
    authority_pem,
    free_port,
    write_certificate,
)

# Each person's groups, which are named for the roles that they map to.
STAFF = {"olga": ["oncologist"], "piet": ["planner", "admin"], "nora": ["porters"]}
PASSWORD = "pässword (of*everyone)"
SERVICE_SECRET = "planted secret+of:the/service"
BASE = "dc=hospital,dc=test"


def person_dn(name):
    return f"cn=Staff\\2C {name} (é),ou=people,{BASE}"


def group_dn(name):
    return f"cn={name},{BASE}"


class Directory(Server):
    """It needs TLS, takes an empty password as anonymous, and is busy for `cn=busy,ou=faults`."""

    kind = DIRECTORY

    def __init__(self, folder):
        slapd = shutil.which("slapd") or shutil.which("slapd", path="/usr/sbin")
        require(slapd and Path("/etc/ldap/schema").is_dir(), "Debian's slapd")
        self.folder, self.port, self.starttls_port = folder, free_port(), free_port()
        certificate, key = write_certificate(folder)
        schemas = ("core", "cosine", "nis", "inetorgperson")
        lines = [
            *(f"include /etc/ldap/schema/{name}.schema" for name in schemas),
            *("modulepath /usr/lib/ldap", "moduleload back_mdb", "moduleload retcode"),
            *(f"TLSCertificateFile {certificate}", f"TLSCertificateKeyFile {key}"),
            *("security tls=1", "allow bind_anon_dn"),
            *("database mdb", f"suffix {BASE}", f"directory {folder}", "dbnosync"),
            *(f"rootdn cn=manager,{BASE}", "rootpw manager"),
            *("access to attrs=userPassword by * auth", "access to * by users read"),
            *("overlay retcode", f"retcode-parent ou=faults,{BASE}", "retcode-item cn=busy 51"),
        ]
        (folder / "slapd.conf").write_text("\n".join(lines) + "\n")
        self.url, self.starttls_url = (
            f"ldaps://127.0.0.1:{self.port}",
            f"ldap://127.0.0.1:{self.starttls_port}",
        )
        self.command = [slapd, "-d0", "-f", folder / "slapd.conf", "-h", f"{self.starttls_url} {self.url}"]
        self.settings = {
            "product": "ldap",
            "urls": [self.url],
            "bind_dn": f"cn=foredose,{BASE}",
            "bind_password": SERVICE_SECRET,
            "people_dn": f"ou=people,{BASE}",
            "ca_certificates": authority_pem(),
        } | {f"{role}_groups": [group_dn(role)] for role in ROLES}

    def __enter__(self):
        self.start()
        self.add(BASE, ["domain"], dc="hospital")
        self.add(f"ou=people,{BASE}", ["organizationalUnit"])
        self.add(f"cn=foredose,{BASE}", ["person"], sn="Service", userPassword=SERVICE_SECRET)
        for group in (*ROLES, "porters"):
            self.add(group_dn(group), ["groupOfNames"], member=f"cn=manager,{BASE}")
        for name, groups in STAFF.items():
            self.add_person(name, groups)
        return self

    def start(self):
        super().start()
        tls = ldap3.Tls(validate=ssl.CERT_REQUIRED, ca_certs_data=authority_pem())
        server = ldap3.Server(self.url, tls=tls, get_info=ldap3.NONE)
        self.manager = ldap3.Connection(
            server, f"cn=manager,{BASE}", "manager", auto_bind=True, check_names=False
        )

    def stop(self):
        self.manager.socket.close()
        super().stop()

    def add(self, dn, classes, **attributes):
        assert self.manager.add(dn, classes, attributes), self.manager.result

    def add_person(self, name, groups):
        self.add(person_dn(name), ["inetOrgPerson"], sn="Staff", uid=name, userPassword=PASSWORD)
        self.set_groups(name, groups)

    def set_groups(self, name, groups):
        for group in (*ROLES, "porters"):
            change = ldap3.MODIFY_ADD if group in groups else ldap3.MODIFY_DELETE
            self.manager.modify(group_dn(group), {"member": [(change, [person_dn(name)])]})

    def rename(self, name, new_name):
        assert self.manager.modify(person_dn(name), {"uid": [(ldap3.MODIFY_REPLACE, [new_name])]})

    def remove_person(self, name):
        assert self.manager.delete(person_dn(name))

    def sign_in(self, client, name, password=PASSWORD):
        """Sign a PageClient in. Returns the last response."""
        client.get("/sign-in")
        return client.submit("/sign-in", {"name": name, "password": password})

    def sign_in_chromium(self, page, name):
        """Sign in from Foredose's sign-in page."""
        page.get_by_label("User name").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in", exact=True).click()
        page.get_by_role("button", name="Sign out").wait_for()


class Provider(Server):
    """It needs PKCE, rotates refresh tokens, and gives groups only from its UserInfo endpoint."""

    kind = PROVIDER

    def __init__(self, folder):
        home = Path(__file__).with_name("oidc")
        require((home / "node_modules/oidc-provider").is_dir(), "`npm install` in tests/support/oidc")
        self.folder, self.port = folder, free_port()
        write_certificate(folder, "localhost")  # another site than Foredose's 127.0.0.1, for the cookies
        self.url = f"https://localhost:{self.port}"
        self.command = [program("node"), home / "server.js", folder, str(self.port)]
        self.settings = {
            "issuer": self.url,
            "client_id": "foredose",
            "client_secret": SERVICE_SECRET,
            "scopes": "profile groups offline_access",
            "ca_certificates": authority_pem(),
        } | {f"{role}_groups": [role] for role in ROLES}
        self.reset()

    def reset(self):
        self.state = {"client_secret": SERVICE_SECRET, "code_lasts_s": 60, "failing": False, "people": {}}
        for name, groups in STAFF.items():
            self.add_person(name, groups)

    def change(self, **state):
        self.state |= state
        with replacing(self.folder / "state.json", flush=False) as file:  # the server may be reading it
            file.write(json.dumps(self.state).encode())

    def add_person(self, name, groups):
        self.change(
            people=self.state["people"] | {f"id-{name}": {"preferred_username": name, "groups": groups}}
        )

    set_groups = add_person

    def rename(self, name, new_name):
        self.state["people"][f"id-{name}"]["preferred_username"] = new_name
        self.change()

    def remove_person(self, name):
        del self.state["people"][f"id-{name}"]
        self.change()

    def answer(self, authorization_url, name, **form):
        """Sign in at the provider. Returns the address to which it sends the browser back."""
        with httpx2.Client(
            verify=ssl.create_default_context(cadata=authority_pem()), trust_env=False
        ) as browser:
            page = browser.get(authorization_url, follow_redirects=True)
            finished = browser.post(page.url, data={"subject": f"id-{name}", **form})
            return browser.send(finished.next_request).headers["location"]

    def sign_in(self, client, name):
        """Sign a PageClient in. Returns the last response."""
        started = client.get("/sign-in/provider", follow_redirects=False)
        return client.get(self.answer(started.headers["location"], name)) if started.is_redirect else started

    def sign_in_chromium(self, page, name):
        """Sign in from Foredose's sign-in page, in a tab that was opened with `provider=self.url`."""
        page.get_by_role("link", name="Use the hospital’s sign-on").click()
        page.get_by_label("Staff number").fill(f"id-{name}")
        page.get_by_role("button", name="Continue").click()
        page.get_by_role("button", name="Sign out").wait_for()
