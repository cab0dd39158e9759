import functools
import gc
import os
from contextlib import closing

import pytest
from hypothesis import settings

from tests.support.environment import SHARED_DATA, require

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# The tests already run on every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    """Collect garbage as the command does, and not by walking every imported module again and again."""
    gc.set_threshold(50_000)
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public files from real planning systems."""
    require(SHARED_DATA.is_dir(), "the public test data (set FOREDOSE_TEST_DATA)")
    return SHARED_DATA


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import postgres_server

    with postgres_server() as server:
        yield server


@pytest.fixture
def directory(tmp_path_factory):
    """An LDAP server with a hospital's staff. `directory.link(clinic)` sets the link to it up."""
    from tests.support.sign_on import Directory

    with Directory(tmp_path_factory.mktemp("slapd")) as server:
        yield server


@pytest.fixture(scope="session")
def _running_provider(tmp_path_factory):
    from tests.support.sign_on import Provider

    with Provider(tmp_path_factory.mktemp("oidc")) as server:
        yield server


@pytest.fixture
def provider(_running_provider):
    """An OpenID provider with the same staff, and the same methods."""
    _running_provider.reset()
    return _running_provider


@pytest.fixture(scope="session")
def _running_orthanc(tmp_path_factory):
    from tests.support.dicom_network import Orthanc

    with Orthanc(tmp_path_factory.mktemp("orthanc")) as server:
        yield server


@pytest.fixture
def orthanc(_running_orthanc):
    """An empty archive: `orthanc.load(*files)`, `orthanc.link(clinic)`, and later `orthanc.reports()`."""
    _running_orthanc.reset()
    return _running_orthanc


@pytest.fixture(scope="session")
def _fhir_engine():
    from tests.support.record_system import Engine

    with Engine() as engine:
        yield engine


@pytest.fixture
def record_system(_fhir_engine):
    """An empty FHIR server: `record_system.admit(...)`, `.link(clinic)`, and later `.documents()`."""
    from tests.support.record_system import serving

    with serving(_fhir_engine) as server:
        yield server


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_engines") and "_server" in metafunc.fixturenames:
        metafunc.parametrize("_server", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def _server(request):
    """None, for SQLite. A test marked `both_engines` runs on PostgreSQL too."""
    return request.getfixturevalue("postgres") if getattr(request, "param", "") == "postgresql" else None


@pytest.fixture
def database_url(_server):
    """Empty for SQLite, or a new and empty PostgreSQL database."""
    return _server.new_database() if _server else ""


@pytest.fixture
def tools():
    """The clinic's tools. A module can override it."""
    from app.tools import load_tools

    return load_tools()


@pytest.fixture(scope="session")
def _new_clinic(tmp_path_factory):
    from tests.support.web import ClinicMaker

    return ClinicMaker(tmp_path_factory.mktemp("clinics"))


@pytest.fixture
def clinic(_new_clinic, tmp_path, _server, tools):
    """A new installation, with a user for each role."""
    with closing(_new_clinic(tmp_path / "data", _server, tools)) as opened:
        yield opened


@pytest.fixture
def application(clinic):
    from app.web.application import create_app

    return create_app(clinic)


@pytest.fixture
def api(application):
    """api("planner") is a client with that user's token."""
    from tests.support.web import api_client

    return functools.cache(lambda name="oncologist": api_client(application, name))


@pytest.fixture
def pages(application):
    """pages("admin") is a signed-in browser without JavaScript, and pages(None) a stranger's."""
    from tests.support.web import PageClient

    return functools.cache(lambda name="oncologist": PageClient(application, name))


@pytest.fixture(scope="module")
def chromium():
    from tests.support import browser

    with browser.chromium() as launched:
        yield launched


@pytest.fixture
def browse(chromium, application, clinic):
    """browse("planner") is a Chromium tab. The test fails if it logs an error or asks another host."""
    from tests.support.browser import open_page
    from tests.support.web import serving

    opened = []
    with serving(application) as url:

        def tab(user="oncologist", **options):
            opened.append(open_page(chromium, url, clinic, user, **options))
            return opened[-1]

        yield tab
        for page in opened:
            page.context.close()
    assert not [fault for page in opened for fault in page.faults]
