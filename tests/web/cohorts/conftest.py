from tests.support.toy_clinic import application, clinic, tools  # noqa: F401
