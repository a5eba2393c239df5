import pytest

from orchestrator.planners.model import settings
from orchestrator_tools.errors import UserError


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for name in settings.VARIABLES.values():
        monkeypatch.delenv(name, raising=False)
    settings.settings_path().parent.mkdir()
    return settings.settings_path()


def test_flags_win_over_variables_and_those_over_the_file(file, monkeypatch):
    file.write_bytes(b"\xef\xbb\xbfmodel: filed\r\nbase_url: http://filed/v1\r\nmax_steps: 7\r\n")
    monkeypatch.setenv("OPENAI_MODEL", "variable")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://variable/v1")
    loaded = settings.load({"model": "flag", "base_url": None})
    assert (loaded.model, loaded.base_url, loaded.max_steps) == ("flag", "http://variable/v1", 7)


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("modle: m", {}, "'model'"),
        ("extra_body: {messages: []}", {}, "sets messages itself"),
        ("", {"model": "m"}, "--base-url"),
        ("", {"base_url": "localhost:8000"}, "http://"),
        ("", {"context_tokens": 4096}, "--context-tokens.*8000"),
    ],
)
def test_a_mistake_is_named(file, text, flags, words):
    file.write_text(text)
    with pytest.raises(UserError, match=words):
        settings.load(flags)
