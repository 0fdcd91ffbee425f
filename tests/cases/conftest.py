from tests.producers.conftest import assert_same, read, read_all  # noqa: F401
