"""Records what a real engine prints and answers: `python -m tests.support.cpu_engines.capture sglang`."""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from tests.support.cpu_engines.namespace import loopback_namespace
from tests.support.cpu_engines.servers import HERE, MODEL, SGLANG, VLLM, launch, self_draft, serve

CAPTURES = HERE.parents[1] / "engines/captures"
GREEDY = {"model": MODEL, "temperature": 0, "max_tokens": 24}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
CHAT = GREEDY | {"messages": [{"role": "user", "content": "Explain why the sky is blue."}]}
RAW = GREEDY | {"prompt": "The three longest rivers in the world are"}
SPEC_DETAILS = {"return_spec_tokens_details": True}
# Lines about models whose kernels have no stand-in, and vLLM's list of routes.
NOISE = re.compile(r"^.*(Ignore import error when loading|\] Route: /).*\n", re.MULTILINE)


class Recorder:
    def __init__(self, engine, scratch):
        self.engine, self.scratch = engine, scratch
        self.folder = CAPTURES / f"{engine.name}-{engine.version}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.neutral = {
            engine.install(): "/opt/venv",
            sys.base_prefix: "/opt/python",
            HERE: "/opt/support",
            scratch: "/srv/run",
            f"{Path.home()}/": "/home/user/",
            f'"{socket.gethostname()}"': '"host"',
        }

    def save(self, name, text):
        for private, neutral in self.neutral.items():
            text = text.replace(str(private), neutral)
        (self.folder / name).write_text(NOISE.sub("", text))

    def help(self, flag):
        with loopback_namespace() as namespace:
            argv = [*namespace.exec_prefix, *self.engine.argv()[:2], flag]
            self.save("help.txt", subprocess.check_output(argv, env=self.engine.environment(), text=True))

    def processes(self, server):
        pids = ",".join(map(str, server.namespace.pids()))
        ps = ["ps", "-ww", "-o", "pid,ppid,comm,args", "-p", pids]
        self.save("processes.txt", subprocess.check_output(ps, text=True))

    def failed_start(self, name, namespace, *flags, engine=None):
        server = launch(engine or self.engine, namespace, self.scratch / f"{name}.log", *flags)
        print(f"{name}: exit status {server.process.wait(timeout=300)}")
        self.save(f"failed-{name}.log", server.log.read_text())

    def failed_starts(self, **flags_by_name):
        for name, flags in flags_by_name.items():
            with loopback_namespace() as namespace:
                self.failed_start(name.replace("_", "-"), namespace, *flags)

    def stop(self, server, name):
        server.process.terminate()
        began = time.monotonic()
        print(f"SIGTERM: exit status {server.process.wait(timeout=120)} in {time.monotonic() - began:.1f} s")
        self.save(name, server.log.read_text())


def sglang(record):
    # 16 draft tokens, so that the captures show SGLang overriding a flag.
    flags = [*self_draft(steps=3, draft_tokens=16), "--enable-metrics", "--decode-log-interval", 4]
    with serve(SGLANG, record.scratch, *flags) as server:
        record.save("chat-stream.sse", server.request("/v1/chat/completions", CHAT | STREAM | SPEC_DETAILS))
        record.save("completion-stream.sse", server.request("/v1/completions", RAW | STREAM | SPEC_DETAILS))
        record.save("completion.json", server.request("/v1/completions", RAW | SPEC_DETAILS))
        native = {"text": RAW["prompt"], "sampling_params": {"temperature": 0, "max_new_tokens": 24}}
        record.save("generate.json", server.request("/generate", native))
        record.save("too-long.json", server.request("/v1/completions", RAW | {"prompt": "a b " * 2000}))
        for route in ("server_info", "model_info", "v1/loads", "v1/models"):
            record.save(f"{Path(route).name}.json", server.request(f"/{route}"))
        record.save("metrics.txt", server.request("/metrics"))
        record.processes(server)
        record.failed_start("port-taken", server.namespace)
        record.stop(server, "server.log")
    record.help("--help")
    record.failed_starts(
        removed_flag=["--disable-cuda-graph"],
        unknown_flag=["--no-such-flag"],
        bad_model_path=["--model-path", "/models/missing"],
        bad_draft_path=[*self_draft(), "--speculative-draft-model-path", "/models/missing"],
        context_too_long=["--context-length", 100000],
    )


def vllm(record):
    with serve(VLLM, record.scratch, env={"VLLM_SERVER_DEV_MODE": "1"}) as server:
        record.save("chat-stream.sse", server.request("/v1/chat/completions", CHAT | STREAM))
        record.save("completion-stream.sse", server.request("/v1/completions", RAW | STREAM))
        record.save("completion.json", server.request("/v1/completions", RAW))
        record.save("too-long.json", server.request("/v1/completions", RAW | {"prompt": "a b " * 2000}))
        info = json.loads(server.request("/server_info"))
        record.save("server_info.json", json.dumps(info | {"system_env": {}}))  # it describes the machine
        for route in ("version", "load", "v1/models"):
            record.save(f"{Path(route).name}.json", server.request(f"/{route}"))
        record.save("metrics.txt", server.request("/metrics"))
        record.processes(server)
        record.failed_start("port-taken", server.namespace)
        record.stop(server, "server.log")
        record.failed_start(
            "bad-model-path", server.namespace, engine=replace(VLLM, arguments="/models/missing")
        )
    record.help("--help=all")
    record.failed_starts(
        removed_flag=["--speculative-model", MODEL],
        bad_draft_path=["--spec-model", "/models/missing", "--spec-tokens", 3],
        context_too_long=["--max-model-len", 100000],
        speculation_on_cpu=["--spec-method", "draft_model", "--spec-model", MODEL, "--spec-tokens", 3],
    )


if __name__ == "__main__":
    engine, script = {"sglang": (SGLANG, sglang), "vllm": (VLLM, vllm)}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as scratch:
        script(Recorder(engine, Path(scratch)))
