"""Keeps a host up in the folder given, until it is interrupted."""

import signal
import sys

from tests.support.testhost import machine

signal.signal(signal.SIGTERM, signal.default_int_handler)
with machine(sys.argv[1]) as host:
    print(f"ssh -F {host.ssh_config} {host.alias}", flush=True)
    signal.pause()
