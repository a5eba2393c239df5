import pytest

from orchestrator_tools.crashes.kernel import Ending, sift
from orchestrator_tools.logs import read_text

LOG_ENDS, NOW = 5000, 9000
CUDA_ERROR = "RuntimeError: CUDA error: unspecified launch failure"
OFF_THE_BUS = "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus."


def kill(name):
    return f"Memory cgroup out of memory: Killed process 14 ({name}) total-vm:9kB"


def sifted(at, message, engine, log, oldest=0):
    reading = read_text(log)
    ending = Ending(engine, log, reading.error, reading.shut_down, NOW - LOG_ENDS)
    return sift(f"[ {oldest}.000000] eth0: link is up\n[ {at}.000000] {message}", NOW, ending)


@pytest.mark.parametrize(
    ("at", "message", "engine", "log"),
    [
        (5003, kill("llama-server"), "llamacpp", ""),
        (4990, kill("VLLM::EngineCor"), "vllm", "vllm.v1.engine.exceptions.EngineDeadError: See above."),
        (8000, kill("python3"), "sglang", "INFO:     Started server process [14]"),
        (4990, OFF_THE_BUS, "vllm", CUDA_ERROR),
    ],
)
def test_a_message_is_blamed_if_it_names_the_process_or_fits_the_logs_end(at, message, engine, log):
    found = sifted(at, message, engine, log)
    assert message in (found.oom_kill or found.gpu_fault)


@pytest.mark.parametrize(
    ("at", "message", "engine", "log"),
    [
        (100, kill("llama-server"), "llamacpp", ""),
        (8000, kill("llama-server"), "llamacpp", ""),
        (5003, kill("python3"), "llamacpp", ""),
        (5003, kill("python3"), "sglang", "INFO:     Started server process [15]"),
        (5003, kill("llama-server"), "llamacpp", "src/llama-batch.cpp:12: GGML_ASSERT(n > 0) failed"),
        (5003, kill("llama-server"), "llamacpp", "srv operator(): cleaning up before exit..."),
        (8000, OFF_THE_BUS, "vllm", CUDA_ERROR),
        (5003, OFF_THE_BUS, "vllm", "KeyError: 'blue'"),
        (5003, "NVRM: Xid (PCI:0000:3b:00): 31, pid=13, name=python3", "vllm", CUDA_ERROR),
    ],
)
def test_one_of_another_time_process_or_kind_of_end_is_only_listed(at, message, engine, log):
    found = sifted(at, message, engine, log)
    assert (found.oom_kill, found.gpu_fault, len(found.lines)) == (None, None, 1)


def test_a_kernel_log_that_begins_after_the_servers_end_says_nothing_of_it():
    assert sifted(8000, "eth0: link is down", "vllm", "", oldest=7000).lines is None


def test_the_kill_of_a_program_that_is_no_engine_is_not_listed():
    assert sifted(5003, kill("postgres"), "vllm", "").lines == []
