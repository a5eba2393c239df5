"""Which cards copies get, beside a real llama-server. nvidia-smi is a script, in a capture's layout."""

from pathlib import Path

import pytest

from tests.support import llama

pytestmark = pytest.mark.engine

CAPTURE = (Path(__file__).with_name("captures") / "h200-580/busy.csv").read_text().split(", ")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with llama.llama_server(tmp_path_factory.mktemp("room"), *llama.model_flags()) as running:
        yield running


@pytest.fixture
def room(server, install, probe_at):
    """For each card, what holds how many MiB of its 143,771."""

    def look(*cards, **args):
        rows, users = [], []
        for index, held in enumerate(cards):
            rows.append(
                ", ".join(map(str, [index, *CAPTURE[1:-4], sum(held.values()), 143771, 0, f"GPU-{index}"]))
            )
            pids = {"server": server.pid, "other": 701}
            users += [f"GPU-{index}, {pids[name]}, {mib}, {name}" for name, mib in held.items()]
        apps, gpus = ("\n".join(each) for each in (users, rows))
        install("nvidia-smi", f"case \"$*\" in *apps*) echo '{apps}';; *) echo '{gpus}';; esac")
        return probe_at(port=server.port)("copy_room", most=2, **args)

    return look


def test_only_cards_that_nothing_uses_are_taken(room):
    found = room({"server": 9000}, {"other": 300}, {}, {"other": 90000})
    assert (found["fits"], found["cards"], found["no_speed"]) == (1, [[2]], None)


def test_a_server_on_two_cards_needs_two_for_each_copy(room):
    assert room({"server": 9000}, {"server": 9000}, {}, {}, {})["cards"] == [[2, 3]]


def test_the_servers_own_card_is_shared_only_on_request_and_then_no_speed_is_judged(room):
    refused, shared = room({"server": 9000}), room({"server": 9000}, share_card=True)
    assert (refused["fits"], "--share-card" in refused["lacking"]) == (0, True)
    assert (shared["cards"], shared["card_mib"] > 9000, bool(shared["no_speed"])) == ([[0], [0]], True, True)


def test_a_card_that_is_too_full_is_not_shared(room):
    found = room({"server": 70000}, share_card=True)
    assert (found["fits"], "can spare 59393" in found["lacking"]) == (0, True)
