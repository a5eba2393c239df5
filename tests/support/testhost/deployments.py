"""A real llama-server on the test host, deployed as people deploy it, with its key in a private place."""

import json
import shlex
import time

from orchestrator.session.recheck import check_run
from tests.support import parts
from tests.support.launching import invoke

KEY = "sk-kept-in-its-own-place-4711"
PORT = 8123
NAME = "llm"
PATIENCE_S = 240


def eventually(check):
    """Each look runs programs on the host, so it looks seldom."""
    deadline = time.monotonic() + PATIENCE_S
    while not check():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)


class Deployment:
    """A subclass's `deploy`, `definition`, `restart` and `remove` do not use the code under test."""

    needs = ()
    port = PORT

    def __init__(self, host, folder):
        self.host, self.folder, self.runs = host, folder, folder / "runs"
        for part in self.needs:
            host.start(part)
        self.engine = f"/parts/{parts.llama_server().parents[1].name}"
        model = parts.gguf_model("135M")
        self.models, self.model = f"/parts/{model.parent.name}", model.name
        self.login = ["--host", host.alias, "--ssh-config", host.ssh_config]
        self.printed = ""

    def arguments(self, models, *more):
        return ["-m", f"{models}/{self.model}", "-t", "1", "-np", "1", "--port", str(PORT), *more]

    def servers(self):
        """The command of each llama-server process on the host."""
        lines = self.host.run("for p in /proc/[0-9]*; do tr '\\0' ' ' < $p/cmdline && echo; done 2>&-; :")
        commands = [line.split() for line in lines.splitlines()]
        return [words for words in commands if words and words[0].endswith("llama-server")]

    def answers(self):
        ask = r"exec 3<>/dev/tcp/127.0.0.1/$1; printf 'GET /health HTTP/1.0\r\n\r\n' >&3; head -n 1 <&3"
        return " 200 " in self.host.attempt(ask, self.port).stdout

    def wait_until_up(self):
        eventually(self.answers)

    def wait_until_looping(self):
        eventually(lambda: self.restarts() > 0)

    def command(self, *words):
        done = invoke(*words, "--transcripts", self.runs, "--json")
        self.printed += done.stdout + done.stderr
        assert done.stdout.startswith("{"), done.stderr
        return json.loads(done.stdout) | {"status": done.returncode, "stderr": done.stderr}

    def tool(self, name, target=None, **args):
        given = ["--args", json.dumps(args), *self.login, *(self.named if target is None else target)]
        return self.command("tool", name, *given, "--yes")

    def result(self, name, target=None, **args):
        done = self.tool(name, target, **args)
        assert done["ok"], done
        return done["result"]

    def run(self, playbook, *options, target=None):
        done = self.command("run", playbook, *self.login, *(target or self.named), "--yes", *options)
        assert check_run(self.runs / done["run"], None, [], as_json=False) == 0
        return done | {"report": (self.runs / done["run"] / "report.md").read_text()}

    def undo(self, done, *options):
        undone = self.command("undo", done["run"], *options)
        assert (undone["status"], undone["left_changed"]) == (0, []), undone
        return undone


class Unit(Deployment):
    named = ("--unit", NAME)
    path = f"/etc/systemd/system/{NAME}.service"

    def deploy(self, *more, exec_start=None, variables=""):
        words = [f"{self.engine}/bin/llama-server", *self.arguments(self.models, *more)]
        line = exec_start or f"{shlex.join(words)} \\\n    --api-key ${{KEY}}"
        self.host.write("/etc/llm.env", f"KEY={KEY}\n{variables}GGML_NOTE=old\n", "600")
        service = f"EnvironmentFile=/etc/llm.env\nExecStart={line}\nRestart=always\nRestartSec=1\n"
        self.host.write(self.path, f"[Unit]\nStartLimitIntervalSec=0\n[Service]\n{service}")
        self.host.run(f"systemctl daemon-reload; systemctl start {NAME}")

    def definition(self):
        return self.host.run(f"systemctl cat {NAME}; cat /etc/llm.env; find /etc/systemd/system | sort")

    def restarts(self):
        return int(self.host.run(f"systemctl show --value -p NRestarts {NAME}"))

    def restart(self):
        self.host.run(f"systemctl restart {NAME}")

    def remove(self):
        self.host.attempt(
            f"systemctl stop {NAME} || :; rm -rf {self.path} {self.path}.d; systemctl daemon-reload"
        )


class Container(Deployment):
    needs = ("docker",)
    port = PORT + 1
    named = ("--container", NAME)

    def deploy(self, *more, options=("--restart", "unless-stopped"), image=("local/llama.cpp",)):
        mounts = ["-v", f"{self.engine}:/engine:ro", "-v", f"{self.models}:/models:ro", "-v", "/scratch"]
        rest = ["--label", "team=inference", "-e", f"LLAMA_API_KEY={KEY}", "-p", f"{PORT + 1}:{PORT}"]
        command = [*image, *self.arguments("/models", *more)]
        self.host.run('docker run -d --name "$@"', NAME, *mounts, *rest, *options, *command)

    def inspected(self):
        return json.loads(self.host.run(f"docker inspect {NAME}"))[0]

    def definition(self):
        found = self.inspected()
        others = self.host.run("docker ps -a --format '{{.Names}}'; docker volume ls -q")
        return found["Id"], found["Config"], found["HostConfig"]["RestartPolicy"], sorted(others.split())

    def restarts(self):
        return self.inspected()["RestartCount"]

    def restart(self):
        self.host.run(f"docker restart {NAME}")

    def remove(self):
        self.host.attempt(
            "docker ps -aq | xargs -r docker rm -fv; docker volume prune -f; docker network prune -f"
        )


class Service(Container):
    path = "/srv/stack/compose.yaml"

    def deploy(self, *more):
        self.host.write("/srv/stack/.env", f"KEY={KEY}\n", "600")
        self.host.write("/srv/stack/llm.env", "HF_TOKEN=hf_abcdefghijklmnopqrstuvwxyzABCDEFGH\n", "600")
        self.host.write(
            self.path,
            f"""services:
  server:
    image: local/llama.cpp
    container_name: {NAME}
    restart: unless-stopped
    env_file: llm.env
    ports: ["{PORT + 1}:{PORT}"]
    volumes: ["{self.engine}:/engine:ro", "{self.models}:/models:ro", /scratch]
    command: >
      {shlex.join(self.arguments("/models", *more))}
      --api-key ${{KEY}}
""",
        )
        self.host.run("cd /srv/stack; docker compose up -d")

    def definition(self):
        _, config, policy, others = super().definition()
        config["Labels"].pop("com.docker.compose.replace", None)
        files = self.host.run(
            f"cat {self.path}; find /srv/stack ~/.local/state/orchestrator/compose -type f || :"
        )
        return config | {"Hostname": "", "Env": sorted(config["Env"])}, policy, others, files

    def restart(self):
        self.host.run("cd /srv/stack; docker compose restart")

    def remove(self):
        super().remove()
        self.host.attempt("rm -rf /srv/stack ~/.local/state/orchestrator/compose")


class Workload(Deployment):
    needs = ("docker", "kubernetes")
    named = ("--kube", f"deploy/{NAME}")

    def manifest(self, *more, replicas=1):
        secret = {"secretKeyRef": {"name": NAME, "key": "key"}}
        container = {
            "name": "server",
            "image": "local/llama.cpp",
            "imagePullPolicy": "Never",
            "args": self.arguments("/models", *more),
            "env": [{"name": "LLAMA_API_KEY", "valueFrom": secret}],
            "readinessProbe": {"httpGet": {"path": "/health", "port": PORT}, "periodSeconds": 1},
            "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("engine", "models")],
        }
        volumes = [{"name": name, "hostPath": {"path": getattr(self, name)}} for name in ("engine", "models")]
        pod = {"containers": [container], "volumes": volumes, "dnsPolicy": "Default"}
        labels = {"app": NAME}
        template = {"metadata": {"labels": labels}, "spec": pod | {"terminationGracePeriodSeconds": 5}}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": NAME}, "spec": spec}

    def apply(self, manifest):
        self.host.attempt(f"kubectl create secret generic {NAME} --from-literal=key={KEY}")
        self.host.run('echo "$1" | kubectl apply -f -', json.dumps(manifest))

    def deploy(self, *more, replicas=1):
        self.apply(self.manifest(*more, replicas=replicas))

    def get(self, what):
        return json.loads(self.host.run(f"kubectl get {what} -o json"))

    def pods(self):
        return [pod for pod in self.get("pods")["items"] if "deletionTimestamp" not in pod["metadata"]]

    def wait_until_up(self):
        self.host.run(f"kubectl rollout status deploy/{NAME} --timeout={PATIENCE_S}s")
        eventually(lambda: len(self.get("pods")["items"]) == len(self.pods()))

    def definition(self):
        revisions = [each["metadata"]["name"] for each in self.get("replicasets")["items"]]
        return self.get(f"deploy/{NAME}")["spec"], revisions, len(self.pods())

    def restarts(self):
        statuses = [each for pod in self.pods() for each in pod["status"].get("containerStatuses", [])]
        return max((each["restartCount"] for each in statuses), default=0)

    def restart(self):
        self.host.run("kubectl delete pods --all")

    def remove(self):
        self.host.attempt("kubectl delete deployments,statefulsets,replicasets,pods,configmaps --all")
