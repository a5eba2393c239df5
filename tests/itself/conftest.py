from tests.measures.conftest import probe_at  # noqa: F401
