from orchestrator_tools.crashes.kernel import sift

MESSAGES = """\
[  100.000000] Out of memory: Killed process 11 (python3) total-vm:9kB
[ 5000.000000] Out of memory: Killed process 12 (postgres) total-vm:9kB
[ 5001.000000] NVRM: Xid (PCI:0000:3b:00): 31, pid=13, name=python3
[ 5002.000000] eth0: link is up
"""
KILL = "[ 5003.000000] Memory cgroup out of memory: Killed process 14 (llama-server) total-vm:9kB\n"
OFF_THE_BUS = "[ 5004.000000] NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n"


def test_an_old_kill_another_programs_and_a_programs_own_xid_are_not_blamed():
    found = sift(MESSAGES, uptime_s=5100, silent_for_s=100)
    assert (found.oom_kill, found.gpu_fault, len(found.lines)) == (None, None, 2)


def test_a_kill_and_a_hardware_fault_from_when_the_log_ends_are():
    found = sift(MESSAGES + KILL + OFF_THE_BUS, uptime_s=5100, silent_for_s=100)
    assert "process 14" in found.oom_kill
    assert "fallen off" in found.gpu_fault
