"""Argon2 at its least cost, since a real hash takes a quarter of a second."""

import pytest
from pwdlib import PasswordHash
from pwdlib.hashers.argon2 import Argon2Hasher

from app.clinic.accounts import accounts


@pytest.fixture(autouse=True)
def cheap_passwords(monkeypatch):
    cheap = Argon2Hasher(time_cost=1, memory_cost=8, parallelism=1)
    monkeypatch.setattr(accounts, "PASSWORDS", PasswordHash([cheap]))
