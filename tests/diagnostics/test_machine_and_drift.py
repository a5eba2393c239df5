import pytest

from orchestrator.lab import Scenario
from orchestrator_tools.diagnostics.drift import Record, compare
from orchestrator_tools.diagnostics.machine import nccl_missing


def test_an_unreadable_worker_never_counts_as_lacking_a_variable():
    launch = {"NCCL_ALGO": "Ring", "HOME": "/"}
    assert nccl_missing(launch, [None, {"NCCL_ALGO": "Ring"}]) is None
    assert nccl_missing(launch, [None, {"HOME": "/"}]) == ["NCCL_ALGO"]
    assert nccl_missing(launch, [{"NCCL_ALGO": "Ring"}]) == nccl_missing({}, [None]) == []


@pytest.mark.slow
def test_costly_variables_are_told_from_those_switched_off(make_lab, probe_at):
    variables = {"CUDA_LAUNCH_BLOCKING": "1", "TRITON_INTERPRET": "0", "NCCL_P2P_DISABLE": "1"}
    lab = make_lab(Scenario("variables", "", harmless=(lambda plan: plan.env.update(variables),)))
    host = probe_at(port=lab.port)("host_inspect")
    assert (host["debugging"], host["slow_links"]) == (
        {"CUDA_LAUNCH_BLOCKING": None},
        {"NCCL_P2P_DISABLE": None},
    )
    assert host["nccl_missing"] is None  # the lab's ranks are retitled
    assert "numpy" in host["packages"]
    assert 0 <= host["spare_cores"] <= host["cores"]


def test_differences_are_listed_with_the_way_back():
    card = {"index": 0, "power_limit": 700, "clock_mhz": 345}
    then = Record(arguments={"--a": 1, "--b": True}, environment={}, packages={"torch": "2.1"}, gpus=[card])
    now = Record(
        arguments={"--a": 2, "--c": True},
        environment={"NCCL_X": "1"},
        packages={"torch": "2.2"},
        gpus=[card | {"power_limit": 300, "clock_mhz": 1980}, {"index": 1}],
    )
    changes = compare(then, now)
    assert (changes.set, changes.unset, changes.env) == ({"--a": 1, "--b": True}, ["--c"], {"NCCL_X": None})
    assert (changes.software, changes.gpus) == (["torch: 2.1 → 2.2"], ["GPU 0 power_limit: 700 → 300"])


def test_what_either_side_does_not_know_is_no_difference():
    changes = compare(Record(arguments={"--api-key": None}), Record(arguments={"--api-key": "k"}, commit="a"))
    assert (changes.launch, changes.commit, changes.set, changes.unset) == ([], None, {}, [])
    assert "commit       not known" in changes.text


def test_another_model_is_another_server():
    assert not compare(Record(model_path="a"), Record(model_path="b")).same_server
    assert compare(Record(), Record(model_path="b")).same_server
