"""Other images under real Docker and Compose, and another program under real systemd."""

import json

import pytest

from tests.support import parts, testhost
from tests.support.builds import NEARLY_FULL, check_options
from tests.support.testhost.deployments import NAME, Container, Service, Unit

pytestmark = [pytest.mark.root, pytest.mark.engine, pytest.mark.heavy, pytest.mark.timeout(1500)]

# Up to build 6191 a prompt that is too long is cut to fit. No flag of 9222 brings that back.
TOO_LONG = {"prompt": " the" * 300, "n_predict": 2, "temperature": 0}
MOUNT = "/parts:/parts:ro"


@pytest.fixture(scope="module")
def host():
    for build in (6191, 6402, 7700):
        parts.llama_server(build)
    with testhost.machine() as machine:
        yield machine


@pytest.fixture
def deployed(host, tmp_path):
    made = []
    yield lambda kind: made.append(kind(host, tmp_path)) or made[-1]
    for each in made:
        each.remove()


def image(host, build, folder="/app"):
    """Its files lead to that build's, which the container mounts."""
    script = """
        links=$(mktemp -d); ln -s "/parts/llama-b$2" "$links$3"
        tar -c -C "$1/base" . -C "$links" ".$3" | docker import -c "ENTRYPOINT [\\"$3/bin/llama-server\\"]" \
            -c 'ENV LLAMA_ARG_HOST=0.0.0.0' -c "ENV GGML_BUILD=$2" - "local/llama:b$2"
    """
    host.run(script, parts.host_programs(), build, folder)
    return f"local/llama:b{build}"


def test_an_images_tag_is_found_and_pinned_only_with_its_own_approval(deployed, tmp_path):
    container = deployed(Container)
    good, bad, running = (
        image(container.host, 6191, "/old"),
        *(image(container.host, b) for b in (6402, 9222)),
    )
    container.deploy("-c", "256", options=("-v", MOUNT), image=(running,))
    container.wait_until_up()
    found = container.definition()
    words = [*check_options(tmp_path, TOO_LONG, "."), "--var", f"builds={good},{bad}"]

    done = container.run("failing_check", *words)
    print(done["report"])
    assert (done["builds"]["last_good"], done["builds"]["first_bad"]) == (good, bad)
    assert (done["outcome"], container.definition()) == ("diagnosed", found)
    assert f"go back to {good}" in done["report"] and "--keep-build" in done["report"]

    done = container.run("failing_check", *words, "--keep-build")
    print(done["report"])
    config = container.inspected()["Config"]
    assert (done["outcome"], config["Image"]) == ("fixed", good)
    assert "GGML_BUILD=6191" in config["Env"] and config["Labels"] == {"team": "inference"}
    container.undo(done)
    assert container.definition() == found


def test_under_compose_the_upgrade_is_kept_with_the_old_default(deployed, tmp_path):
    service = deployed(Service)
    good, bad, running = (image(service.host, build) for build in (6191, 6402, 9222))
    service.deploy("-c", "256")
    edit = 'sed -i -e "s|local/llama.cpp|$1|" -e "s|/scratch|$2|" "$3"; cd /srv/stack; docker compose up -d'
    service.host.run(edit, running, MOUNT, service.path)
    service.wait_until_up()
    found = service.definition()

    done = service.run(
        "failing_check", *check_options(tmp_path, NEARLY_FULL), "--var", f"builds={good},{bad}"
    )
    print(done["report"])
    config = service.inspected()["Config"]
    assert (done["outcome"], done["builds"]["last_good"], done["builds"]["first_bad"]) == ("fixed", good, bad)
    assert (config["Image"], config["Cmd"][-1]) == (running, "--context-shift")
    service.undo(done)
    assert service.definition() == found

    missing = service.tool("server_restart", build="local/llama:b1")
    assert "docker pull local/llama:b1" in missing["error"]


def test_other_images_are_tried_on_copies(deployed, tmp_path):
    container = deployed(Container)
    good, bad, running = (image(container.host, build) for build in (6191, 6402, 9222))
    container.deploy("-c", "256", options=("-v", MOUNT), image=(running,))
    container.wait_until_up()
    words = [*check_options(tmp_path), "--var", f"builds={good},{bad}", "--copies", 3]
    done = container.run("failing_check", *words)
    config = container.inspected()["Config"]
    assert (done["outcome"], done["restarts"], done["builds"]["first_bad"]) == ("fixed", 1, bad), done[
        "report"
    ]
    assert config["Cmd"][-1] == "--context-shift" and "GGML_BUILD=9222" in config["Env"]


def test_a_unit_runs_another_program_by_its_drop_in_and_is_put_back(deployed):
    unit, old = deployed(Unit), "/parts/llama-b6191/bin/llama-server"
    unit.deploy("-c", "256")
    unit.wait_until_up()
    found, (before,) = unit.definition(), unit.servers()
    restart = ["tool", "server_restart", "--args", json.dumps({"build": "/parts/llama-b6191"})]
    done = unit.command(*restart, *unit.login, "--unit", NAME, "--yes", "--keep-build")
    assert done["ok"] and unit.servers() == [[old, *before[1:]]], done
    unit.undo(done)
    assert (unit.definition(), unit.servers(), unit.restarts()) == (found, [before], 0)
