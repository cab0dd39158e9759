from tests.support.toy_clinic import application, tools  # noqa: F401
