"""Fixtures for a clinic that also has the toy tool."""

from unittest.mock import patch

import pytest

from app.web.application import create_app
from tests.support import toy


@pytest.fixture
def tools():
    return toy.load_tools()


@pytest.fixture
def application(clinic):
    # The toy has no pages or routes of its own to be found.
    with patch.object(clinic, "tools", {name: tool for name, tool in clinic.tools.items() if name != "toy"}):
        return create_app(clinic)
