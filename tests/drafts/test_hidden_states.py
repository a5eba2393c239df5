"""The planned expressions are evaluated on what a target might hand over."""

import numpy as np
import pytest

from orchestrator_tools.context import Site
from orchestrator_tools.drafts.hidden_states import plan_print
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.toolbox import context_for

DRAFT_INPUT = "forward_batch.spec_info.hidden_states"
SOURCE = f"""\
class Draft:
    def forward(self, forward_batch):
        handed = {DRAFT_INPUT}
        return self.fc(handed)
"""
WIDTH = 4


@pytest.fixture
def plan(tmp_path):
    (models := tmp_path / "models").mkdir()
    (models / "draft.py").write_text(SOURCE)
    host = connect(Address(state_dir=str(tmp_path / "state")))
    context = context_for(host, host, Site(port=1), "run")
    yield lambda layers: plan_print(context, str(models), "Draft", DRAFT_INPUT, layers, WIDTH)
    host.close()


def printed(planned, layers):
    """For two tokens, where each of `layers` is the number that fills one layer."""
    handed = np.concatenate([np.full((2, WIDTH), value) for value in layers], axis=-1)
    return [eval(expression, {"handed": handed}) for expression in planned.expressions]


@pytest.mark.parametrize(
    ("layers", "distances"),
    [
        ([1, 3], [2]),
        ([1, 2, 4, 8], [1, 3, 7, 2, 6, 4]),
        ([1, 2, 4, 8, 1], [1, 3, 7, 0, 2, 6, 1, 4, 3, 7]),  # the last repeats the first
    ],
)
def test_the_print_gives_the_width_and_how_far_each_two_layers_are_apart(plan, layers, distances):
    planned = plan(len(layers))
    assert (planned.function, planned.width) == ("Draft.forward", WIDTH * len(layers))
    assert printed(planned, layers) == [planned.width, distances]


def test_a_single_layer_is_never_taken_for_a_repeated_one(plan):
    planned = plan(1)
    width, distances = printed(planned, [5])
    assert width == planned.width == WIDTH
    assert min(distances) > 0
