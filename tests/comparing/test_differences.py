import json
import struct

import pytest

from orchestrator_tools.comparing import bearing
from orchestrator_tools.comparing.description import Description
from orchestrator_tools.comparing.differences import differences, not_compared
from orchestrator_tools.comparing.probes import compare
from orchestrator_tools.context import Site
from orchestrator_tools.host.target import Address, connect
from orchestrator_tools.models.sketch import MOST_SAMPLED, sketch
from orchestrator_tools.search.toward import Step
from orchestrator_tools.toolbox import context_for


@pytest.fixture
def context(tmp_path):
    host = connect(Address(state_dir=str(tmp_path / "state")), None, print, None)
    yield context_for(host, host, Site(), "r")
    host.close()


def write_model(folder, layers=3, shards=1, dtypes=None, poke=None, size=4096, **config):
    """Sparse files. `poke` names a tensor whose last byte is not zero."""
    folder.mkdir()
    (folder / "config.json").write_text(
        json.dumps({"num_hidden_layers": layers, "_name_or_path": str(folder)} | config)
    )
    for shard in range(shards):
        entries, at = {}, 0
        for layer in range(shard, layers, shards):
            for part in ("mlp.down_proj", "self_attn.q_proj"):
                dtype = (dtypes or {}).get(part, "BF16")
                length = size // (1 if dtype == "BF16" else 2)
                entry = {"dtype": dtype, "shape": [size // 2], "data_offsets": [at, at + length]}
                entries[f"model.layers.{layer}.{part}.weight"], at = entry, at + length
        header = json.dumps(entries).encode()
        with (folder / f"model-{shard}.safetensors").open("wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            file.truncate(8 + len(header) + at)
            if poke in entries:
                file.seek(7 + len(header) + entries[poke]["data_offsets"][1])
                file.write(b"\1")
    return str(folder)


def words(theirs, ours):
    return [each.words for each in differences(theirs, ours)]


def described(**parts):
    return Description(**{"engine": "sglang", "arguments": {}} | parts)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, []),
        ({"shards": 2}, []),
        ({"dtypes": {"mlp.down_proj": "F8_E4M3"}}, ["all 3 mlp.down_proj: F8_E4M3 against BF16"]),
        (
            {"poke": "model.layers.1.self_attn.q_proj.weight"},
            ["number 1 of self_attn.q_proj: other values against its own"],
        ),
        ({"rope_theta": 10}, ["rope_theta 10, only here"]),
    ],
)
def test_a_model_is_compared_by_what_it_holds_and_not_by_its_path(context, tmp_path, change, said):
    theirs = sketch(context, write_model(tmp_path / "a"))
    ours = sketch(context, write_model(tmp_path / "b", **change))
    assert words(described(model=theirs), described(model=ours)) == said


def test_a_terabyte_of_weights_is_sampled(context, tmp_path):
    found = sketch(context, write_model(tmp_path / "a", layers=2048, shards=16, size=1 << 28))
    assert found.size_bytes > 1 << 40
    assert [len(group.samples) for group in found.groups.values()] == [MOST_SAMPLED // 2] * 2
    assert len(found.model_dump_json()) < 20_000


def test_the_files_are_blamed_alone_only_where_nothing_else_could_be_the_cause(context, tmp_path):
    theirs = described(model=sketch(context, write_model(tmp_path / "a")))
    other = sketch(context, write_model(tmp_path / "b", rope_theta=10))
    assert compare(theirs, described(model=other, arguments={"--sleep-on-idle": True})).files_explain
    assert not compare(theirs, described(model=other, arguments={"--never-seen": True})).files_explain


@pytest.mark.parametrize(
    ("names", "matters"),
    [
        (
            "--port --host --api-key --served-model-name --alias --model --model-path --log-file --nccl-port",
            None,
        ),
        ("CUDA_VISIBLE_DEVICES PYTHONPATH HF_HOME HF_TOKEN https_proxy --ssl-keyfile --download-dir", None),
        ("--rope-freq-base --kv-cache-dtype --cache-type-k --chat-template-file --lora --override-kv", "yes"),
        ("--json-model-override-args.rope_theta --quantization --grammar", "yes"),
        ("--attention-backend --never-seen SGLANG_SOMETHING", "maybe"),
        ("--temp --top-k --repeat-penalty", "sampling"),
        ("--threads --ubatch-size --no-repack --flash-attn OMP_NUM_THREADS --mem-fraction-static", "no"),
    ],
)
def test_whether_a_name_can_matter(names, matters):
    assert {name: bearing.of(name) for name in names.split()} == dict.fromkeys(names.split(), matters)


def test_a_file_that_a_flag_names_is_compared_by_its_content():
    flag = "--chat-template-file"
    theirs = described(arguments={flag: "/a/t.jinja"}, files={flag: "1"})
    assert words(theirs, described(arguments={flag: "/b/t.jinja"}, files={flag: "1"})) == []
    assert len(words(theirs, described(arguments={flag: "/a/t.jinja"}, files={flag: "2"}))) == 1


def test_what_one_side_does_not_show_is_no_difference_and_is_said():
    by_url, logged_in = described(arguments=None), described(arguments={"--rope-scale": "2"}, adapters=["a"])
    assert words(by_url, logged_in) == []
    assert "the reference has only a URL" in not_compared(by_url, logged_in).values()


def test_two_engines_are_said_to_be_so_and_their_flags_are_not_compared():
    other = described(engine="vllm", arguments={"--max-num-seqs": 8})
    assert words(other, described()) == ["engine: sglang against vllm"]
    assert compare(other, described()).another_engine


@pytest.mark.parametrize(
    ("ours", "theirs", "coarsens"),
    [
        (None, "q8_0", True),
        ("q8_0", "q4_0", True),
        ("q4_0", "q8_0", False),
        ("q4_0", None, False),
        ("f32", None, False),
    ],
)
def test_a_coarser_cache_is_known_so_that_it_is_never_taken_over(ours, theirs, coarsens):
    assert Step("--cache-type-k", ours, theirs).coarsens_the_cache == coarsens
