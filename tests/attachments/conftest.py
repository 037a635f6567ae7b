from tests.backends.apis.conftest import api  # noqa: F401
