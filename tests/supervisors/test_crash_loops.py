"""One case for each real supervisor: a playbook mends a crash loop, with no target file."""

import re

import pytest

from tests.support.testhost.deployments import KEY, PORT, Container, Service, Unit, Workload, eventually

pytestmark = [pytest.mark.engine, pytest.mark.timeout(900)]


@pytest.mark.parametrize(
    ("kind", "target", "own_file"),
    [
        (Unit, ("--port", PORT), "a/llm.service"),
        (Container, ("--port", PORT + 1), "the `docker run` of llm"),
        (Service, Service.named, "a/compose.yaml"),
        (Workload, Workload.named, "the manifest of deployment/llm"),
    ],
    ids=["systemd", "docker", "compose", "kubernetes"],
)
def test_a_crash_loop_is_mended_for_good_and_undone_whole(deployed, kind, target, own_file):
    server = deployed(kind)
    server.deploy("--ctx-sise", "512")
    server.wait_until_looping()
    as_found = server.definition()

    done = server.run("startup_failure", target=target)
    assert done["outcome"] == "fixed", done["stderr"]
    assert [each["id"] for each in done["hypotheses"] if each["cause"]] == ["unknown-flag"]
    assert f"--- {own_file}" in done["report"] and "outlives" in done["report"]
    for to_paste in re.findall(r"(?s)git -C .*?\nEND\n", done["report"]):
        server.host.run(to_paste.replace(" apply ", " apply --check ", 1))
    assert KEY not in server.printed + done["report"]
    places = "/etc/systemd/system /srv/stack/compose.yaml ~/.local/state/orchestrator/compose"
    assert server.host.attempt(f"grep -rl {KEY} {places}").stdout == ""

    server.restart()
    server.wait_until_up()
    (running,) = server.servers()
    assert "--ctx-sise" not in running and "512" in running

    server.undo(done)
    eventually(lambda: server.definition() == as_found)
    server.wait_until_looping()
