"""The tables are written in the layouts of `nvidia-smi pmon`. They are not captures."""

from pathlib import Path

import pytest

from orchestrator.lab.processes import free_port
from orchestrator_tools.diagnostics.gpu_users import parse_use

CARD = Path(__file__).with_name("captures") / "h200-580/busy.csv"
TWO_SAMPLES = """\
# gpu         pid   type     sm    mem    enc    dec    jpg    ofa    command
# Idx           #    C/G      %      %      %      %      %      %    name
    0         701     C      -      -      -      -      -      -    notebook
    0         702     C     93     41      -      -      -      -    trainer
    1           -     -      -      -      -      -      -      -    -
    0         701     C      2     30      -      -      -      -    notebook
    0         702     C      4      1      -      -      -      -    trainer
    1           -     -      -      -      -      -      -      -    -
"""
OTHER_COLUMNS = """\
# gpu        pid  type    fb    sm   mem   enc   dec   command
# Idx          #   C/G    MB     %     %     %     %   name
    0        702     C   874    93    41     -     -   python train.py
"""


@pytest.mark.parametrize(
    ("output", "use"),
    [
        (TWO_SAMPLES, {701: 2, 702: 93}),
        (OTHER_COLUMNS, {702: 93}),
        ("Not supported on the device(s)\n", {}),
        ("", {}),
    ],
    ids=["two samples", "other columns", "refusal", "nothing"],
)
def test_a_process_has_its_highest_figure_in_the_column_named_sm(output, use):
    assert parse_use(output) == use


@pytest.mark.slow
def test_the_neighbour_that_computes_is_named_and_a_larger_idle_one_is_not(install, probe_at):
    uuid = CARD.read_text().split()[-1]
    users = f"echo '{uuid}, 701, 90000, notebook'; echo '{uuid}, 702, 874, trainer'"
    use = f"printf %s '{TWO_SAMPLES}'"
    install("nvidia-smi", f'case "$*" in *apps*) {users};; pmon*) {use};; *) cat {CARD};; esac')
    report = probe_at(port=free_port())("gpu_inspect")
    assert report["others"] == ["process 701 (notebook, 90000 MiB)", "process 702 (trainer, 874 MiB)"]
    assert report["busy_others"] == ["process 702 (trainer, 874 MiB), computing 93% of the time"]
