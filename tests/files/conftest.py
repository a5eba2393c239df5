from tests.support.tool_fixtures import change, context, probe  # noqa: F401
