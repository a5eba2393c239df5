import json

import pytest

from orchestrator_tools.search.suspects import DEFAULTS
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
