from tests.diagnostics.conftest import install, probe_at  # noqa: F401
