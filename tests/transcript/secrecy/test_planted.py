"""Secrets all over a host, looked at with every reading tool through a real sshd."""

import contextlib
import stat

import anyio
import pytest
from mcp import Client, StdioServerParameters

from orchestrator.transcript.redaction import MASK
from tests.support import launching
from tests.support.launching import STEPS, value_of
from tests.support.running import COMMAND
from tests.support.scripted_model import ScriptedModel, call
from tests.support.sshd import make_key

pytestmark = pytest.mark.slow

SECRETS = {
    "flag": "Fl4g-9c1d77aa",
    "variable": "V4r-51be02c6",
    "hub": "hf_" + "Qw3rTy" * 6,
    "hub file": "Hub-f1le-77e0a1",
    "url": "Ur1-pw-e83b",
    "config": "C0nf-6d20f9b4",
    "other file": "0ther-19ac55e2",
    "log": "L0g-b7713c0d",
    "target": "T4rget-40d1ee",
    "argument": "Arg-2f6a98c3",
    "next": "N3xt-aa04d1f7",
}
one_spelling = pytest.mark.parametrize("rig", [["--api-key", SECRETS["flag"]]], indirect=True, ids=["word"])


@pytest.fixture(scope="module")
def machine():
    with launching.machine("capped-draft") as made:
        yield made


@pytest.fixture(
    params=[["--api-key", SECRETS["flag"]], [f"--api-key={SECRETS['flag']}"]], ids=["word", "equals"]
)
def rig(machine, request):
    with contextlib.closing(launching.Rig(*machine)) as rig:
        rig.script("hub/token", SECRETS["hub file"] + "\n")
        rig.script("server.yaml", f"api-key: {SECRETS['config']}\nrandom-seed: 1\n")
        rig.key = make_key(rig.folder / "id")
        rig.argv += ["--config", "server.yaml", *request.param]
        rig.env |= {"SGLANG_ADMIN_API_KEY": SECRETS["variable"], "HF_TOKEN": SECRETS["hub"]}
        rig.env |= {"HF_HOME": f"{rig.folder}/hub", "HF_ENDPOINT": f"http://u:{SECRETS['url']}@127.0.0.1:9"}
        # Older SGLang reports its key in server-info and in the log, as this does in both.
        rig.argv += ["--served-model-name", f"model-{SECRETS['flag']}"]
        rig.log.write_text(f"Authorization: Bearer {SECRETS['log']}\n")
        rig.nohup()
        yield rig
        assert_nothing_leaked(rig)


def assert_nothing_leaked(rig):
    kept = [path.read_text() for path in rig.runs.rglob("*") if path.is_file()]
    assert kept and MASK.search(rig.printed)
    everything = "\n".join([rig.printed, *kept])
    hidden = [*SECRETS.values(), *rig.key.read_text().splitlines()[1:-1]]
    assert [secret for secret in hidden if secret in everything] == []


def test_no_reading_tool_shows_one_even_as_the_first_of_its_run(rig):
    pid, bare = rig.server().pid, rig.script("notes.txt", " ".join(list(SECRETS.values())[:6]))
    last = len(rig.key.read_text().splitlines()) - 1
    commands = [f"cat {bare}", f"ps -ww -o args -p {pid}", f"cat /proc/{pid}/environ /proc/{pid}/cmdline"]
    commands += [f"cat {rig.log} {rig.folder}/server.yaml {rig.key}", f"tail -n 4 {rig.key}"]
    calls = [
        ("ssh_exec", {"command": "; echo; ".join(commands)}),
        ("server_inspect", {}),
        ("server_logs", {}),
    ]
    calls += [("file_read", {"path": str(rig.key), "start": last, "end": last})]
    calls += [("grep", {"pattern": f".|{SECRETS['flag']}", "path": str(rig.key)})]
    for name, args in calls:
        assert MASK.search(str(rig.result(name, "--verbose", **args))), name
    assert MASK.search(rig.tool("file_read", path=f"/no/{SECRETS['flag']}")["error"])


def test_restart_and_undo_after_a_crash_use_the_real_values(rig):
    before = rig.server()
    rig.options["logs"] = f"API_KEY={SECRETS['target']} cat {rig.log}"
    done = rig.restart(
        "--verbose", set={STEPS: 2, "--api-key": SECRETS["next"]}, env={"DB_PASSWORD": SECRETS["argument"]}
    )
    assert done["ok"], done
    during = rig.server()
    assert SECRETS["next"] in " ".join(during.argv) and value_of(STEPS, during.argv) == "2"
    assert during.env == before.env | {"DB_PASSWORD": SECRETS["argument"]}
    rig.forget_after("intent")
    assert "--target FILE" in rig.command("undo", "last")["error"]
    assert rig.command("undo", "last", "--target", rig.target())["status"] == 0
    assert (rig.server().argv, rig.server().env) == (before.argv, before.env)
    state = rig.folder / "state"
    assert {stat.S_IMODE(path.stat().st_mode) for path in [state, *state.rglob("*")]} <= {0o600, 0o700}


@one_spelling
def test_an_edit_beside_a_secret_keeps_it_and_never_writes_a_mask(rig):
    text = f"password: {SECRETS['other file']}\nworkers: 1\n"
    path = rig.script("app.yaml", text)
    shown = rig.result("file_read", path=str(path))["text"]
    stale = rig.tool(
        "file_edit", "--yes", path=str(path), old="workers: 1", new=shown.replace("pass", "x_pass")
    )
    assert "mask is never written" in stale["error"] and path.read_text() == text

    rig.result("file_edit", "--yes", path=str(path), old=text, new=text.replace("workers: 1", "workers: 2"))
    assert path.read_text() == text.replace("workers: 1", "workers: 2")
    assert MASK.search(next(e for e in rig.events() if e.type == "prepared").preview.diff)
    rig.forget_after("intent")
    assert rig.command("undo", "last")["status"] == 0 and path.read_text() == text


@one_spelling
def test_a_whole_run_and_its_report_hold_none(rig):
    done = rig.run("low_accept_length", "--verbose", "--var", "max_slowdown=1")  # a busy machine is slow
    assert done["outcome"] == "fixed" and MASK.search(done["command"]), done["stderr"]
    assert value_of("--api-key", rig.server().argv) == SECRETS["flag"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in rig.runs.rglob("*")} == {0o600, 0o700}


def looks(rig):
    notes = rig.script("notes.txt", " ".join(list(SECRETS.values())[:6]))
    return [("file_read", {"path": str(notes)}), ("server_inspect", {}), ("server_logs", {})]


@one_spelling
def test_a_model_is_sent_none(rig):
    with ScriptedModel([[call(name, **args) for name, args in looks(rig)], "Done."]) as model:
        rig.command("chat", "--target", rig.target(), *model.flags, "-m", f"The key is {SECRETS['flag']}.")
    assert [bool(MASK.search(str(each))) for each in model.requests[-1].results] == [True] * 3
    rig.printed += str([request.body for request in model.requests])


@one_spelling
def test_an_mcp_client_is_sent_none(rig):
    words = [*COMMAND[1:], "mcp", "--target", str(rig.target()), "--transcripts", str(rig.runs)]

    async def look():
        async with Client(StdioServerParameters(command=COMMAND[0], args=words)) as client:
            return [str(await client.call_tool(name, args)) for name, args in looks(rig)]

    replies = anyio.run(look)
    assert all(MASK.search(reply) for reply in replies)
    rig.printed += "".join(replies)


@one_spelling
def test_a_mask_cannot_carry_shell_code_past_whoever_approves(rig):
    hidden = f'API_KEY="k1$(touch {rig.folder}/hidden)"'
    check = {"verify": f"ls {rig.folder}", "expect": "seen"}
    assert not rig.tool("ssh_exec", "--yes", command=f"echo {hidden}")["ok"]
    changing = rig.tool("ssh_exec", "--yes", command=f"{hidden}; touch {rig.folder}/seen", **check)
    assert "nobody could see" in changing["error"]
    assert not (rig.folder / "hidden").exists()
