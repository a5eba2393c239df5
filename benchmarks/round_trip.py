"""One command over a slow link, beside `ssh` with ControlMaster: python -m benchmarks.round_trip"""

import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial

from orchestrator_tools.host.target import Address, connect
from tests.support.proxy import Proxy
from tests.support.sshd import Sshd

ROUND_TRIP_S = 0.05
REPEATS = 40
COMMAND = "uname -a"


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def control_master(stack, sshd, config):
    ssh = ["ssh", "-F", config, "-S", sshd.folder / "master"]
    run = partial(subprocess.run, check=True, stdin=subprocess.DEVNULL)
    run([*ssh, "-M", "-f", "-N", sshd.alias])
    stack.callback(run, [*ssh, "-q", "-O", "exit", sshd.alias])
    return partial(run, [*ssh, sshd.alias, COMMAND], stdout=subprocess.DEVNULL)


def agent(stack, sshd, config, transport):
    began = time.perf_counter()
    host = connect(Address(host=sshd.alias, ssh_config=str(config), transport=transport))
    print(f"connect by {transport}: {time.perf_counter() - began:.2f} s")
    stack.callback(host.close)
    return partial(host.run, COMMAND)


def main():
    with ExitStack() as stack:
        sshd = stack.enter_context(Sshd(stack.enter_context(tempfile.TemporaryDirectory())))
        proxy = stack.enter_context(Proxy(sshd.port, ROUND_TRIP_S))
        config = sshd.write_config(sshd.folder / "slow", Port=proxy.port)
        ways = {"ssh, ControlMaster": control_master(stack, sshd, config)}
        ways |= {f"agent, {name}": agent(stack, sshd, config, name) for name in ("paramiko", "openssh")}
        # In turns, so that the machine's load falls on all alike.
        rounds = [[seconds(action) for action in ways.values()] for _ in range(REPEATS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"{'':20}{'median ms':>10}{'round trips':>13}{'times faster':>14}")
    for name, median in zip(ways, medians, strict=True):
        print(f"{name:20}{median * 1000:10.1f}{median / ROUND_TRIP_S:13.2f}{medians[0] / median:14.2f}")


if __name__ == "__main__":
    main()
