import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import parts
from tests.support.llama import listeners, llama_server, model_flags
from tests.support.running import as_json, causes, run_playbook

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1500)]

HARMLESS = (
    "--no-mmap --poll 20 -ub 256 -b 1024 --metrics --no-webui --timeout 500 --threads-http 3 --cache-ram 512"
    " --no-warmup --temp 0.7 -sps 0.2"
)


@contextmanager
def pair(folder, ours, theirs=""):
    """Yields the words that name both, and the subject."""
    for name in ("ours", "theirs"):
        (folder / name).mkdir()
    with (
        llama_server(
            folder / "ours", *model_flags(), *(ours.split() if isinstance(ours, str) else ours)
        ) as server,
        llama_server(folder / "theirs", *model_flags(), *theirs.split()) as reference,
    ):
        yield ["--local", "--port", server.port, "--against", reference.port], server
        assert listeners(reference.port) == {reference.pid}


def requantized(folder, kind, *options):
    program = parts.llama_server().with_name("llama-quantize")
    words = [
        program,
        "--allow-requantize",
        *options,
        parts.gguf_model("135M"),
        folder / "other.gguf",
        kind,
        "1",
    ]
    subprocess.run(words, check=True, capture_output=True)
    return folder / "other.gguf"


def with_wrong_rope(folder):
    return requantized(folder, "COPY", "--override-kv", "llama.rope.freq_base=float:5000")


def mend(folder, words):
    return run_playbook(folder, "quality_loss", *words, "--yes", timeout=1400)[0]


def test_a_requantized_file_is_diagnosed_down_to_its_tensors_with_no_restart(tmp_path):
    with pair(tmp_path, f"-m {requantized(tmp_path, 'Q2_K')} -fa off {HARMLESS}") as (words, _):
        result = mend(tmp_path, words)
    assert (result["outcome"], causes(result), result["restarts"]) == ("diagnosed", {"other-model-files"}, 0)
    assert "all 30 ffn_down: Q3_K against Q8_0" in result["report"]


@pytest.mark.heavy
@pytest.mark.parametrize("flags", ["-ctk q4_0 -ctv q4_0", "--rope-freq-base 10000", "--rope-freq-scale 0.8"])
def test_a_flag_among_twelve_harmless_ones_is_a_fault_and_is_mended(tmp_path, flags):
    with pair(tmp_path, f"{HARMLESS} {flags}") as (words, _):
        checkup = as_json(tmp_path, "doctor", *words, timeout=900)
        result = mend(tmp_path, words)
    assert (checkup["status"], "quality-loss" in [each["id"] for each in checkup["findings"]]) == (1, True)
    assert (result["outcome"], result["restarts"] <= 6) == ("fixed", True)
    assert HARMLESS in result["command"] and flags.split()[-1] not in result["command"].split()


@pytest.mark.heavy
def test_a_flag_that_only_the_reference_has_is_a_suspect(tmp_path):
    wrong = with_wrong_rope(tmp_path)
    with pair(tmp_path, f"-m {wrong}", f"-m {wrong} --rope-freq-base 100000 --api-key theirs-alone") as (
        words,
        _,
    ):
        result = mend(tmp_path, words)
    assert (result["outcome"], result["command"].endswith("--rope-freq-base 100000")) == ("fixed", True)


@pytest.mark.heavy
@pytest.mark.parametrize("theirs", ["--rope-freq-base 10000", "-ctk q4_0 -ctv q4_0"])
def test_a_server_is_never_moved_toward_a_worse_reference(tmp_path, theirs):
    with pair(tmp_path, "", theirs) as (words, _):
        result = mend(tmp_path, words)
    assert (result["outcome"], result["restarts"]) == ("healthy", 0)


@pytest.mark.heavy
def test_the_references_files_are_tried_and_never_kept(tmp_path):
    wrong = with_wrong_rope(tmp_path)
    with pair(tmp_path, f"-m {wrong} --swa-full") as (words, _):
        result = mend(tmp_path, words)
    assert (result["outcome"], result["left_changed"], result["server"]["launch_changes"]) == (
        "diagnosed",
        [],
        [],
    )
    assert "model-files" in causes(result) and "rope_theta" in result["report"]


@pytest.mark.heavy
def test_a_tokenizer_that_cuts_otherwise_is_a_fault_and_its_flag_is_found(tmp_path):
    with pair(tmp_path, "--override-kv tokenizer.ggml.pre=str:llama-bpe") as (words, _):
        checkup = as_json(tmp_path, "doctor", *words, timeout=900)
        result = mend(tmp_path, words)
    assert (checkup["status"], "tokenizer-differs" in [each["id"] for each in checkup["findings"]]) == (
        1,
        True,
    )
    assert (result["outcome"], "--override-kv" in result["command"]) == ("fixed", False)


@pytest.mark.heavy
def test_the_placeholders_of_drafted_tokens_are_no_data(tmp_path):
    draft = f"-md {parts.gguf_model('135M')} --spec-type draft-simple --spec-draft-p-min 0"
    with pair(tmp_path, draft) as (words, _):
        found = as_json(tmp_path, "tool", "divergence", *words, timeout=900)["result"]
    assert found["divergence"] < 0.002


@pytest.mark.heavy
def test_damage_that_the_samples_miss_is_found_by_trying_the_references_file(tmp_path):
    damaged = Path(shutil.copy(parts.gguf_model("135M"), tmp_path / "damaged.gguf"))
    with damaged.open("r+b") as file:
        file.seek(11000 * 4096)
        file.write(bytes(48 * 4096))
    with pair(tmp_path, f"-m {damaged}") as (words, _):
        result = mend(tmp_path, [*words, "--var", "reference_is_good=true"])
    assert (result["outcome"], causes(result), result["left_changed"]) == ("diagnosed", {"model-files"}, [])


@pytest.mark.heavy
@pytest.mark.parametrize(
    "flags",
    [
        ["--grammar", 'root ::= "safe" | "unsafe"'],
        ["--json-schema", '{"type": "boolean"}'],
        ["--logit-bias", "2+100"],
        ["--temp", "3", "--top-k", "0", "--repeat-penalty", "3", "--ignore-eos", "-n", "4", "-r", "is"],
        ["--backend-sampling"],
        ["-np", "8"],
    ],
    ids=lambda flags: flags[0],
)
def test_what_shapes_only_the_sampling_neither_ends_a_server_nor_counts_as_divergence(tmp_path, flags):
    with pair(tmp_path, flags) as (words, server):
        found = as_json(tmp_path, "tool", "divergence", *words, timeout=900)["result"]
        assert listeners(server.port) == {server.pid}
    assert found["divergence"] < 0.002
