"""What is particular to LDAP, against slapd."""

import pytest

from app.clinic.links.link import LinkDownError, LinkError
from app.clinic.links.sign_on.directory import DIRECTORY, authenticate
from app.errors import InputError
from tests.support.links import refusing_port
from tests.support.sign_on import BASE, PASSWORD, group_dn, person_dn
from tests.support.web import PageClient, text_of


def test_an_empty_or_wrong_password_is_refused(directory, clinic, pages):
    link = directory.link(clinic)
    assert authenticate(link, "olga", PASSWORD).roles == ("oncologist",)
    # The soft hyphen is one that SASLprep would drop, which leaves an empty password.
    for password in ("", " ", "\xad", "\0", "wrong", PASSWORD + " "):
        assert authenticate(link, "olga", password) is None
    assert "Password is missing" in text_of(directory.sign_in(pages(None), "olga", ""))


def test_a_name_is_never_read_as_a_filter(directory, clinic):
    link = directory.link(clinic)
    for name in (
        "*",
        "ol*",
        "olga)(uid=*",
        "*)(|(uid=olga",
        "\\6flga",
        "olga\\",
        "a>=b",
        "a:=b",
        "ｏlga",
        "olga ",
    ):
        assert authenticate(link, name, PASSWORD) is None
    directory.add_person("o*(é)", ["planner"])
    assert authenticate(link, "o*(é)", PASSWORD).roles == ("planner",)


def test_a_name_that_two_people_have_lets_neither_in(directory, clinic):
    directory.rename("piet", "olga")
    assert authenticate(directory.link(clinic), "olga", PASSWORD) is None


def test_wrong_passwords_lock_a_hospital_account_out(directory, clinic, application):
    directory.link(clinic)
    for _ in range(5):
        assert directory.sign_in(PageClient(application), "Olga", "wrong").status_code == 422
    assert directory.sign_in(PageClient(application), "olga").status_code == 429


def test_once_a_local_account_is_disabled_its_name_leads_to_the_directory(directory, clinic, pages, api):
    directory.link(clinic)
    directory.add_person("planner", ["oncologist"])
    api("admin").put("/api/v1/users/planner", json={"active": False})
    directory.sign_in(pages(None), "planner")
    assert "as planner@directory, with the role oncologist." in text_of(pages(None).get("/account"))


def test_starttls_and_a_second_server(directory, clinic):
    with refusing_port() as closed:
        link = directory.link(clinic, urls=[f"ldaps://127.0.0.1:{closed}", directory.starttls_url])
        assert authenticate(link, "olga", PASSWORD).name == "olga"
        with pytest.raises(LinkError, match=f"{closed}: .* refused the connection"):
            DIRECTORY.test(link)


def test_each_kind_of_group(directory, clinic):
    directory.add(group_dn("posix"), ["posixGroup"], gidNumber="1", memberUid="nora")
    directory.add(group_dn("unique"), ["groupOfUniqueNames"], uniqueMember=person_dn("nora"))
    link = directory.link(clinic, planner_groups=[group_dn("posix")], admin_groups=[group_dn("UNIQUE")])
    assert authenticate(link, "nora", PASSWORD).roles == ("planner", "admin")
    assert authenticate(directory.link(clinic, people_filter="(!(uid=olga))"), "olga", PASSWORD) is None


def test_the_test_names_each_mistake(directory, clinic):
    for change, words in (
        ({"urls": [directory.url.replace("127.0.0.1", "localhost")]}, "Hostname mismatch"),
        ({"urls": [directory.starttls_url], "ca_certificates": ""}, "isn't trusted"),
        ({"urls": [directory.starttls_url.replace("ldap:", "ldaps:")]}, "TLS connection|broke off"),
        ({"people_dn": f"ou=staff,{BASE}"}, "has no “ou=staff"),
        ({"admin_groups": [group_dn("typo")]}, "has no group “cn=typo"),
        ({"admin_groups": ["Admins"]}, "refused to search “Admins”"),
        ({"name_attribute": "mail"}, "shows nobody with a mail"),
        ({"id_attribute": "objectGUID"}, "doesn't show a person's objectGUID"),
        ({"people_filter": "((uid=x)"}, "not a valid LDAP filter"),
    ):
        defaults = dict.fromkeys(("name_attribute", "id_attribute", "people_filter"))
        with pytest.raises(LinkError, match=words):
            DIRECTORY.test(directory.link(clinic, **defaults | change))
    with pytest.raises(InputError, match="must be ldaps://HOST"):
        directory.link(clinic, urls=["ldapi:///"])
    with pytest.raises(InputError, match="Nobody could sign in"):
        directory.link(clinic, oncologist_groups=[], planner_groups=[], admin_groups=[])


def test_a_server_that_fails_is_not_taken_for_a_lost_group(directory, clinic):
    link = directory.link(clinic, oncologist_groups=[f"cn=busy,ou=faults,{BASE}"])
    with pytest.raises(LinkDownError, match="busy"):
        authenticate(link, "olga", PASSWORD)
