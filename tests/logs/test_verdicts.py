"""What `explain` answers, also where no error ended the log."""

import gzip
import re
from pathlib import Path

import pytest

from orchestrator.views.explanation import explanation
from orchestrator_tools.logs import explained, read_error, read_text
from tests.logs.test_real_logs import CAPTURES, WRAPPERS, wrapped

VERDICTS = Path(__file__).with_name("verdicts")
# The cause, the line's number, and words of the remedy.
KEY = {
    "compat-library": (
        "driver-mismatch",
        11,
        ["compatibility library", "upgrading the driver does not help"],
    ),
    "stale-compile-cache": ("stale-cache", 18, ["Delete that cache (/cache/vllm/torch_compile_cache)"]),
    "no-gpu": ("cpu-fallback", 1, ["all runs on the CPU"]),
    "offline-vocabulary": ("network", 11, ["TIKTOKEN_ENCODINGS_BASE"]),
    "libnuma": ("missing-library", 25, ["libnuma.so.1", "does not help"]),
    "nccl-hang": ("start-hangs", 5, ["25 minutes", "NCCL_P2P_DISABLE=1", "ACS", "IOMMU"]),
    "killed-saving-cache": ("host-memory", 5, ["prompt cache", "--cache-ram"]),
}
MORE = re.findall(r"(?ms)^== ([^\n]*)\n(.*?)(?=^== |\Z)", (VERDICTS / "more.txt").read_text())


def verdict(log):
    return explained(read_text(log)).error


@pytest.mark.parametrize("name", KEY)
def test_a_reported_log_gets_its_right_answer_whatever_wraps_it(name):
    cause, number, words = KEY[name]
    log = (VERDICTS / f"{name}.log").read_text()
    error = verdict(log)
    assert (error.cause, error.number) == (cause, number)
    assert [each for each in words if each not in error.remedy] == []
    for wrapper in ("docker's json", "compose", "quoted", "crlf"):
        assert verdict(wrapped(log, WRAPPERS[wrapper])) == error, wrapper


@pytest.mark.parametrize(("head", "log"), MORE, ids=[head.partition(" |")[0] for head, _ in MORE])
def test_other_logs_of_the_same_kinds_get_theirs(head, log):
    _, cause, needed, forbidden = (part.strip() for part in head.split("|"))
    error = verdict(log)
    assert (error.cause if error else "none") == cause
    if error:
        assert needed in error.remedy
        assert not (forbidden and forbidden in error.remedy)


@pytest.mark.parametrize("name", ["no-gpu", "nccl-hang"])
def test_what_is_no_error_is_not_taken_for_the_cause_of_a_death(name):
    assert read_error((VERDICTS / f"{name}.log").read_text()) is None


def test_a_healthy_log_gets_nothing():
    faulty = ("failed-", "type-without-draft", "vocabulary-mismatch")
    logs = {path: path.read_text() for path in CAPTURES.glob("*/*.log") if not path.name.startswith(faulty)}
    for path in Path(__file__).with_name("healthy").glob("*.gz"):
        logs[path] = gzip.decompress(path.read_bytes()).decode()
    assert len(logs) >= 10
    for path, log in logs.items():
        reading = explained(read_text(log))
        assert (reading.error, reading.warnings) == (None, []), path


def test_an_orderly_stop_is_no_error_and_is_told_as_a_signal():
    reading = explained(read_text((CAPTURES / "vllm-0.35.0/server.log").read_text()))
    assert (reading.error, reading.ending.cause) == (None, "stopped-from-outside")
    assert "a signal told it to stop" in explanation(reading)


def test_a_start_that_failed_is_not_also_said_to_hang_or_to_have_been_stopped():
    for path in CAPTURES.glob("*/failed-*.log"):
        reading = explained(read_text(path.read_text()))
        assert (reading.error, reading.ending) == (read_error(path.read_text()), None), path


def test_a_messages_own_advice_is_dropped_if_the_launch_follows_it():
    began = "INFO 03-04 09:10:02 [utils.py:261] non-default args: {'max_num_seqs': %d}\n"
    refusal = "ValueError: Please lower max_num_seqs to at most 8.\n"
    assert read_error(began % 9 + refusal).advice.set == {"--max-num-seqs": 8}
    assert read_error(began % 8 + refusal).advice is None
