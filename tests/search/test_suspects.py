import json

import pytest

from orchestrator_tools.search.suspects import DEFAULTS, OWNERS_INTENT
from tests.support import llama, staged
from tests.support.running import as_json

pytestmark = pytest.mark.slow


def test_flags_that_only_work_together_are_one_suspect_and_a_search_for_speed_does_not_tune(
    tmp_path, make_lab
):
    lab = make_lab("healthy")

    def suspects(**args):
        return as_json(tmp_path, "tool", "server_suspects", "--args", json.dumps(args), "--lab", lab.folder)[
            "result"
        ]

    (shape,) = [each["args"]["unset"] for each in suspects()["items"] if "--speculative" in each["label"]]
    assert len(shape) == 3
    assert suspects(likeliest=["feature-bug"])["items"][0]["kind"] == "feature-bug"
    for_speed = suspects(for_speed=True)
    assert set(shape) < set(for_speed["kept"])
    assert [each["settings"] for each in for_speed["items"] if each["stage"] >= DEFAULTS] == [
        ["prefix_cache"],
        ["attention_backend"],
        ["speculation"],
    ]


@pytest.mark.engine
@pytest.mark.parametrize("how", ["as text", "that only the engine can render", "in a file since deleted"])
def test_a_template_that_holds_a_system_prompt_is_a_suspect_only_under_the_users_own_check(tmp_path, how):
    flag, template = staged.WORDS["declines"]
    file = tmp_path / "bank.jinja"
    file.write_text(template)
    flags = {
        "as text": [flag, template],
        "that only the engine can render": [flag, template + "{% generation %}{% endgeneration %}"],
        "in a file since deleted": [f"{flag}-file", str(file)],
    }[how]
    with llama.llama_server(tmp_path, *llama.model_flags(), *flags) as server:
        file.unlink()
        words = ["tool", "server_suspects", "--local", "--port", server.port, "--args"]
        built_in, own = (as_json(tmp_path, *words, args)["result"] for args in ("{}", '{"own_check": true}'))

    assert flags[0] in built_in["kept"]
    assert [each["stage"] for each in own["items"] if "--chat-template" in each["label"]] == [OWNERS_INTENT]
