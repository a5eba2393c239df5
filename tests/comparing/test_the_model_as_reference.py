"""All that needs no Transformers. The stored fingerprint of the 8-bit server stands in for the model's."""

import json
import struct
import sys

import pytest

from orchestrator.session import against
from orchestrator.session.target import Target, read_target
from orchestrator_tools.comparing import quantization
from orchestrator_tools.comparing.description import Description
from orchestrator_tools.comparing.judging import judge
from orchestrator_tools.comparing.model import on_host
from orchestrator_tools.comparing.model.describing import wrong_fields
from orchestrator_tools.comparing.probes import compare
from orchestrator_tools.errors import UserError
from orchestrator_tools.models.sketch import Group, Sketch
from tests.comparing.test_judging import portrait
from tests.support.llama import llama_server, model_flags
from tests.support.running import orchestrator


def files(*types, parameters=8 * 10**9, **settings):
    groups = {name: Group(types={name: 30}, shapes={}, samples={}) for name in types}
    is_gguf = any(name.startswith(("Q", "IQ")) for name in types)
    return Sketch(
        is_gguf=is_gguf, settings=settings, sampling={}, groups=groups, parameters=parameters, size_bytes=4000
    )


def the_model(*types, **settings):
    return {"model": files(*types or ["BF16"], **settings), "is_the_model": True}


@pytest.mark.parametrize(
    ("model", "bits"),
    [
        (files("BF16", "F32", "F16", "I64"), 16),
        (files("Q8_0", "F32"), 8),
        (files("Q6_K", "Q4_K"), 4),
        (files("IQ2_XS", "Q8_0"), 2),
        (files("F8_E4M3", "BF16"), 8),
        (files("I32", quantization_config={"quant_method": "gptq", "bits": 8}), 8),
        (files("U8", quantization_config={"quant_method": "mxfp4"}), 4),
        (files("I32", quantization_config={"config_groups": {"a": {"weights": {"num_bits": 4}}}}), 4),
    ],
)
def test_the_bits_are_those_of_the_coarsest_weights(model, bits):
    assert quantization.of_files(model) == bits


def test_packed_weights_are_counted_as_transformers_may_unpack_them():
    assert (
        quantization.unpacked_parameters(files("I32", parameters=1000, quantization_config={"bits": 4}))
        == 8000
    )


def test_weights_that_a_flag_quantizes_are_allowed_for_and_the_same_quantized_files_hardly():
    by_flag = Description(engine="vllm", model=files("BF16"), arguments={"--quantization": "fp8"})
    assert quantization.allowed_for(Description(engine="vllm", **the_model()), by_flag) == (8, 0.005)
    packed = Description(engine="vllm", **the_model("I32", quantization_config={"bits": 4}))
    assert quantization.allowed_for(packed, packed) == (4, 0.005)


@pytest.mark.parametrize(
    ("fingerprint", "stored_as", "line", "worse"),
    [("q4", "Q4_K", 0.11, None), ("q4", "Q8_0", 0.015, "server"), ("q2", "Q4_K", 0.11, "server")],
)
def test_a_server_may_lose_what_its_bits_explain_and_no_more(fingerprint, stored_as, line, worse):
    found, _ = judge(portrait("q8", **the_model()), portrait(fingerprint, model=files(stored_as)))
    assert (found.line, found.worse) == (line, worse)


@pytest.mark.parametrize(("stored_as", "measured"), [("Q5_0", 0.056), ("Q4_0", 0.234), ("Q3_K", 0.319)])
def test_a_small_model_may_lose_what_smollm2_was_seen_to_lose(stored_as, measured):
    model = Description(engine="llamacpp", **the_model(parameters=135 * 10**6))
    _, allowed = quantization.allowed_for(model, Description(engine="llamacpp", model=files(stored_as)))
    assert measured < allowed < 3 * measured


def test_the_model_is_never_the_worse_and_another_server_gets_no_allowance():
    assert judge(portrait("q2", **the_model()), portrait("q8", model=files("Q8_0")))[0].worse == "server"
    assert judge(portrait("q8", model=files("Q8_0")), portrait("q4", model=files("Q4_K")))[0].is_real


def test_a_wrong_number_is_named_as_the_gguf_spells_it_and_quantizing_is_no_suspect():
    stated = {"rope_theta": 1e5, "rms_norm_eps": 1e-5, "eos_token_id": 2}
    theirs = Description(engine="llamacpp", **the_model(**stated))
    sound = compare(theirs, Description(engine="llamacpp", model=files("Q8_0", **stated)))
    assert (sound.in_files, sound.elsewhere) == ([], [])
    wrong = files("Q8_0", **stated | {"rms_norm_eps": 0.001, "eos_token_id": 0})
    found = compare(theirs, Description(engine="llamacpp", model=wrong)).differences
    assert wrong_fields(found, is_gguf=True) == [
        "attention.layer_norm_rms_epsilon is 0.001, and the model's rms_norm_eps is 1e-05"
    ]


@pytest.mark.parametrize(
    ("target", "says"),
    [
        (Target(local=True, url="http://gpu:8000", against="model"), "needs a login"),
        (Target(local=True, against="model:"), "model:FOLDER"),
        (Target(local=True, against="model:8000"), "http://"),
    ],
)
def test_what_cannot_be_the_model_is_refused(tmp_path, target, says):
    with pytest.raises(UserError, match=says):
        against.named(target.against, target, tmp_path)


def test_a_folder_named_model_beside_a_target_file_is_not_taken_for_a_run(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "target.yaml").write_text("local: true\nagainst: model\n")
    assert read_target(tmp_path / "target.yaml").is_against_model


def test_the_tightest_cgroup_above_bounds_the_room(monkeypatch):
    shown = {
        "/proc/meminfo": "MemAvailable: 9000 kB\nMapped: 1000 kB\n",
        "/proc/self/cgroup": "0::/pod/server\n",
        "/sys/fs/cgroup/pod/memory.max": "5000",
        "/sys/fs/cgroup/pod/server/memory.max": "max",
    }
    usage = {"memory.current": "3000", "memory.stat": "inactive_file 500"}
    monkeypatch.setattr(on_host, "_text", lambda path: shown.get(path) or usage.get(path.split("/")[-1], ""))
    assert on_host.room()["free_bytes"] == 2500
    shown["/sys/fs/cgroup/pod/memory.max"] = "max"
    assert on_host.room()["free_bytes"] == 8000 * 1024


def hollow_model(folder, parameters, hidden_size=576):
    """A sparse file, which takes no room."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"hidden_size": hidden_size, "num_attention_heads": 9}))
    tensor = {"dtype": "BF16", "shape": [parameters], "data_offsets": [0, 2 * parameters]}
    header = json.dumps({"weight": tensor}).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + 2 * parameters)
    return f"model:{folder}"


@pytest.mark.engine
def test_what_stands_in_the_way_is_said_before_anything_is_run(tmp_path):
    small, other = hollow_model(tmp_path / "small", 1000), hollow_model(tmp_path / "other", 1000, 960)
    huge = hollow_model(tmp_path / "huge", 2 << 40)
    with llama_server(tmp_path, *model_flags()) as server:

        def refusal(*words):
            done = orchestrator(tmp_path, "run", "quality_loss", "--local", "--port", server.port, *words)
            assert done.returncode == 2
            return " ".join((done.stdout + done.stderr).split())

        assert "would agree with its own mistakes" in refusal("--against", "model")
        assert "is another model" in refusal("--against", other)
        assert "--reference-python PATH" in refusal("--against", small)
        assert "does not run" in refusal("--against", small, "--reference-python", tmp_path / "none")
        assert "lacks torch and transformers" in refusal(
            "--against", small, "--reference-python", sys.executable
        )
        for name in ("torch", "transformers"):  # found in the server's folder, and never imported
            (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
        assert "Transformers needs 4097.5 GiB" in refusal(
            "--against", huge, "--reference-python", sys.executable
        )
        unapproved = refusal("--against", small, "--reference-python", sys.executable)
        assert "model_score needs an approval" in unapproved
