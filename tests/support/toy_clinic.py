"""Fixtures for a clinic that also has the toy tool."""

from unittest.mock import patch

import pytest

from app.clinic.settings import Settings
from app.clinic.startup import open_clinic
from tests.support import toy
from tests.support.web import add_users


@pytest.fixture
def tools():
    return toy.load_tools()


@pytest.fixture
def clinic(tmp_path, database_url, tools):
    opened = open_clinic(Settings(data_dir=tmp_path / "data", database_url=database_url), tools)
    add_users(opened)
    yield opened
    opened.close()


@pytest.fixture
def application(clinic):
    from app.web.application import create_app

    # The toy has no pages or routes of its own to be found.
    with patch.object(clinic, "tools", {name: tool for name, tool in clinic.tools.items() if name != "toy"}):
        return create_app(clinic)
