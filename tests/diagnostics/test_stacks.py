from orchestrator_tools.host.values import Process
from orchestrator_tools.server.stacks import Sample, grouped

WAITING = ["all_reduce (dist.py:9)", "forward (model.py:4)"]
SORTING = ["sort (sampler.py:2)", "forward (model.py:5)"]
IDLE = ["poll (loop.py:1)"]


def sample(pid, title, frames):
    return Sample(Process(pid, 1, 1, 0, "python3", "me", 0, [title], 0, 1), frames)


def ranks(*stacks):
    workers = [sample(10 + n, f"sglang::scheduler_TP{n}", frames) for n, frames in enumerate(stacks)]
    return grouped([*workers, sample(2, "sglang::detokenizer", IDLE)])


def test_equal_stacks_are_shown_once_and_the_odd_rank_is_named():
    stacks = ranks(*[WAITING] * 6, SORTING, WAITING)
    assert stacks.odd_one_out == "sglang::scheduler_TP6 (process 16), in sort (sampler.py:2)"
    assert [len(group.processes) for group in stacks.groups] == [1, 1, 7]
    assert stacks.text.count("all_reduce") == 1


def test_of_two_ranks_the_one_that_is_waited_for_is_odd():
    assert "TP1" in ranks(WAITING, SORTING).odd_one_out
    assert ranks(IDLE, SORTING).odd_one_out is None


def test_ranks_that_agree_but_for_a_line_number_have_no_odd_one():
    assert ranks(WAITING, WAITING, ["all_reduce (dist.py:10)", WAITING[1]]).odd_one_out is None
