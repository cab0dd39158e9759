"""Signing on with LDAP or Active Directory (RFC 4511, 4513, 4515): find the person, then bind as them."""

import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import ldap3
from ldap3.core import results
from ldap3.core.exceptions import LDAPException, LDAPInvalidFilterError, LDAPStartTLSError
from ldap3.utils.conv import escape_bytes
from pydantic import field_validator

from app.clinic.links.link import CHECK_SETTINGS, Kind, Link, LinkError
from app.clinic.links.sign_on.person import Person, SignOnSettings, in_turn
from app.clinic.storage.schema import now
from app.toolkit.contract.inputs import Secret, entry

ISSUER = "ldap"  # an entry's ID is a UUID, so it outlasts a change of server
_ATTRIBUTE = r"^([A-Za-z][A-Za-z0-9-]*)?$"
_FAULTS = (
    results.RESULT_TIME_LIMIT_EXCEEDED,
    results.RESULT_BUSY,
    results.RESULT_UNAVAILABLE,
    results.RESULT_OTHER,
)
# Active Directory's matching rules: through nested groups, and by bits.
_IN_CHAIN, _BIT_AND = "1.2.840.113556.1.4.1941", "1.2.840.113556.1.4.803"
_ACCOUNT_DISABLED = 2
_WINDOWS_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)


class DirectorySettings(SignOnSettings):
    product: Literal["active-directory", "ldap"] = entry(
        "Directory type", labels={"active-directory": "Active Directory", "ldap": "OpenLDAP or another"}
    )
    urls: tuple[str, ...] = entry(
        "Server list",
        hint="One per line, tried in turn: ldaps://HOST, or ldap://HOST for StartTLS.",
        lines=2,
        min_length=1,
        max_length=5,
    )
    bind_dn: str = entry(
        "Service account (bind DN)",
        hint="It only needs to read users and groups.",
        min_length=1,
        max_length=500,
    )
    bind_password: Secret = entry("Service account’s password", min_length=1, max_length=500)
    people_dn: str = entry(
        "User search base (base DN)",
        hint="Such as ou=people,dc=example,dc=org.",
        min_length=1,
        max_length=500,
    )
    name_attribute: str = entry(
        "User name attribute", "", hint="By default sAMAccountName or uid.", pattern=_ATTRIBUTE
    )
    id_attribute: str = entry(
        "Permanent ID attribute", "", hint="By default objectGUID or entryUUID.", pattern=_ATTRIBUTE
    )
    people_filter: str = entry(
        "User filter",
        "",
        hint="An optional LDAP filter, such as (!(employeeType=former)).",
        pattern=r"^(\(.+\))?$",
        max_length=1000,
    )

    @field_validator("urls")
    @classmethod
    def _only_servers(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        for url in urls:
            parts = re.fullmatch(r"ldaps?://(?:[\w.-]+|\[[\da-fA-F:]+\])(?::(\d{1,5}))?/?", url, re.ASCII)
            if not parts or not 0 < int(parts[1] or 1) < 2**16:
                raise ValueError("each must be ldaps://HOST or ldap://HOST, with an optional :PORT")
        return tuple(url.rstrip("/") for url in urls)

    @property
    def is_windows(self) -> bool:
        return self.product == "active-directory"

    @property
    def name_key(self) -> str:
        return self.name_attribute or ("sAMAccountName" if self.is_windows else "uid")

    @property
    def id_key(self) -> str:
        return self.id_attribute or ("objectGUID" if self.is_windows else "entryUUID")


class _Tls(ldap3.Tls):
    """TLS with the link's own context. It keeps its failure, whose reason ldap3 would discard."""

    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__()
        self.context = context
        self.failure: OSError | None = None

    def wrap_socket(self, connection: ldap3.Connection, do_handshake: bool = False) -> None:
        try:
            host = connection.server.host
            connection.socket = self.context.wrap_socket(connection.socket, server_hostname=host)
        except OSError as error:
            self.failure = error
            raise


class _Directory:
    """A connection to one server."""

    def __init__(self, link: Link[DirectorySettings], url: str) -> None:
        self.link, self.settings, self.tls = link, link.settings, _Tls(link.settings.tls())
        # The socket keeps `connect_timeout` for every later read.
        server = ldap3.Server(url, tls=self.tls, get_info=ldap3.NONE, connect_timeout=self.settings.timeout_s)
        # Following a referral would send the password to a host that no admin named.
        self.connection = ldap3.Connection(
            server, auto_referrals=False, read_only=True, check_names=False, auto_escape=False
        )

    def open(self) -> None:
        """Start TLS, and bind as the service account."""
        try:
            self.connection.open(read_server_info=False)
            if not self.connection.server.ssl and not self.connection.start_tls(read_server_info=False):
                raise LDAPStartTLSError
            accepted = self.bind(self.settings.bind_dn, self.settings.bind_password)
        except (LDAPException, OSError) as error:
            if isinstance(error, LDAPStartTLSError) and not self.tls.failure:
                raise self.link.error("doesn't offer StartTLS") from None
            raise self.link.explain(self.tls.failure or error) from None
        if not accepted:
            raise self.link.error(f"refused the service account ({self.connection.result['description']})")

    def close(self) -> None:
        with suppress(LDAPException, OSError):
            self.connection.unbind()
        if self.connection.socket:
            self.connection.socket.close()

    def bind(self, dn: str, password: str) -> bool:
        """Whether the password is right."""
        if not password:  # the server would take that as an anonymous bind, and report success
            return False
        self.connection.authentication = ldap3.SIMPLE
        # As bytes, since ldap3 would otherwise drop or change some characters.
        self.connection.user, self.connection.password = dn, password.encode()
        self.connection.bind(read_server_info=False)
        return self._result() == results.RESULT_SUCCESS

    def _result(self) -> int:
        result = self.connection.result
        if result["result"] in _FAULTS:
            raise self.link.outage(f"can't answer just now ({result['description']})")
        return result["result"]

    def search(self, dn: str, scope: str, wanted: str, attributes: Sequence[str] = ()) -> list[Any] | None:
        """The first two entries that match, or None if there is nothing at `dn`."""
        try:
            self.connection.search(dn, wanted, scope, attributes=list(attributes) or None, size_limit=2)
        except LDAPInvalidFilterError:
            raise LinkError("The user filter is not a valid LDAP filter.", CHECK_SETTINGS) from None
        if (result := self._result()) == results.RESULT_NO_SUCH_OBJECT:
            return None
        if result not in (results.RESULT_SUCCESS, results.RESULT_SIZE_LIMIT_EXCEEDED):
            reason = self.connection.result["description"]
            raise self.link.error(f"refused to search “{dn}” ({reason})")
        return [each for each in self.connection.response if each["type"] == "searchResEntry"]

    def people(self, wanted: str) -> list[Any]:
        """The entries of up to two people who match, and whose accounts may be used."""
        settings, usable = self.settings, self.settings.people_filter
        if settings.is_windows:
            ticks = (now() - _WINDOWS_EPOCH) // timedelta(microseconds=1) * 10
            usable += f"(objectCategory=person)(!(userAccountControl:{_BIT_AND}:={_ACCOUNT_DISABLED}))"
            usable += f"(|(accountExpires=0)(accountExpires>={ticks})(!(accountExpires=*)))"
        keys = (settings.name_key, settings.id_key)
        found = self.search(settings.people_dn, ldap3.SUBTREE, f"(&{wanted}{usable})", keys)
        if found is None:
            raise self.link.error(f"has no “{settings.people_dn}”")
        for key in keys:
            if not all(each["raw_attributes"].get(key) for each in found):
                raise self.link.error(f"doesn't show a person's {key}")
        return found

    def names(self, found: Any) -> list[str]:
        return [name.decode(errors="replace") for name in found["raw_attributes"][self.settings.name_key]]

    def person(self, found: Any) -> Person:
        dn, name = _escaped(found["dn"]), self.names(found)[0]
        if self.settings.is_windows:
            member = f"(member:{_IN_CHAIN}:={dn})"
        else:
            member = f"(|(member={dn})(uniqueMember={dn})(memberUid={_escaped(name)}))"
        roles = self.settings.roles(lambda group: bool(self.search(group, ldap3.BASE, member)))
        return Person(ISSUER, found["raw_attributes"][self.settings.id_key][0].hex(), name, roles)


def _escaped(text: str) -> str:
    """A filter's value with every byte escaped, since ldap3's parser also trips over characters like >=."""
    return escape_bytes(text.encode())


def _first_to_answer(link: Link[DirectorySettings]) -> _Directory:
    failures = []
    for url in link.settings.urls:
        directory = _Directory(link, url)
        try:
            directory.open()
            return directory
        except LinkError as error:
            directory.close()
            failures.append(error)
    raise failures[0]


@contextmanager
def _connected(link: Link[DirectorySettings]) -> Iterator[_Directory]:
    with in_turn(link), link.failures_explained(LDAPException), closing(_first_to_answer(link)) as directory:
        yield directory


def authenticate(link: Link[DirectorySettings], name: str, password: str) -> Person | None:
    """The person with this lower-case name, if the password is theirs."""
    with _connected(link) as directory:
        found = directory.people(f"({link.settings.name_key}={_escaped(name)})")
        # Servers also match other spellings of a name, each of which would escape its lockout.
        if len(found) != 1 or name not in map(str.lower, directory.names(found[0])):
            return None
        person = directory.person(found[0])
        return person if directory.bind(found[0]["dn"], password) else None


def look_up(link: Link[DirectorySettings], subject: str) -> Person:
    """The person as they are now. One who is deleted or disabled has no roles."""
    with _connected(link) as directory:
        found = directory.people(f"({link.settings.id_key}={escape_bytes(bytes.fromhex(subject))})")
        return directory.person(found[0]) if len(found) == 1 else Person(ISSUER, subject, "", ())


def _test(link: Link[DirectorySettings]) -> str:
    settings = link.settings
    for url in settings.urls:
        try:
            with link.failures_explained(LDAPException), closing(_Directory(link, url)) as directory:
                directory.open()
                _require_people_and_groups(directory)
        except LinkError as error:
            raise LinkError(f"{url}: {error.cause}", error.remedy) from None
    return "Each server accepts the service account over TLS, and shows the people and every group."


def _require_people_and_groups(directory: _Directory) -> None:
    link, settings = directory.link, directory.settings
    if not directory.people(f"({settings.name_key}=*)"):
        raise link.error(f"shows nobody with a {settings.name_key}")
    for _, group in settings.groups():
        if not directory.search(group, ldap3.BASE, "(objectClass=*)"):
            raise link.error(f"has no group “{group}”")


DIRECTORY = Kind(
    name="ldap",
    title="Sign-on by LDAP or Active Directory",
    about="People sign in with their hospital name and password, and their groups give them their roles.",
    system="The hospital’s directory",
    settings=DirectorySettings,
    test=_test,
    address=("urls",),
)
