from tests.support.passwords import cheap_passwords  # noqa: F401
