"""The fingerprints are of SmolLM2-135M in real llama-server, by their weights and flags.

Those named 8b are of the GPU rig's large model, in real SGLang on an H200.
"""

import gzip
import hashlib
import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator_tools.comparing import texts
from orchestrator_tools.comparing.description import Description
from orchestrator_tools.comparing.divergence import divergence
from orchestrator_tools.comparing.fingerprint import Fingerprint
from orchestrator_tools.comparing.judging import Portrait, in_the_chat, judge

MEGABYTES = {"q8": 143, "q4": 104, "q2": 86, "8b": 16000}


def portrait(name, **described):
    stored = gzip.decompress((Path(__file__).parent / f"fingerprints/{name}.json.gz").read_bytes())
    card = {"n_embd": 576, "n_vocab": 49152, "n_params": 134_515_008, "size": MEGABYTES[name[:2]] * 10**6}
    cache = {"cache_type": name.partition("-cache-")[2] or "f16"}
    description = Description(engine="llamacpp", card=card, settings=cache, **described)
    return Portrait(description=description, fingerprint=Fingerprint.model_validate_json(stored))


def mixed(passages=(), ways=("cold", "cached", "writing")):
    """The sound server, with these parts from the 2-bit one."""
    sound, spoiled = portrait("q8"), portrait("q2").fingerprint
    for name in passages or spoiled.passages:
        for way in ways:
            setattr(sound.fingerprint.passages[name], way, getattr(spoiled.passages[name], way))
    return sound


@pytest.mark.parametrize(
    ("reference", "server", "like", "worse"),
    [
        ("q8", "q8", "the same", None),
        ("q4", "q4-no-flash", "other kernels", None),
        ("q8", "q8-cache-q4", "4-bit", "server"),
        ("q8", "q4", "4-bit", "server"),
        ("q8", "q2", "2-bit", "server"),
        ("q2", "q8", "2-bit", "reference"),
        ("q4", "q8", "4-bit", "reference"),
    ],
)
def test_it_says_how_far_apart_they_are_and_which_is_the_worse(reference, server, like, worse):
    found, _ = judge(portrait(reference), portrait(server))
    assert (like in found.like, found.worse, found.is_real) == (True, worse, worse is not None)
    assert found.divergence == judge(portrait(server), portrait(reference))[0].divergence


@pytest.mark.parametrize(
    ("name", "where"), [("8b-cache-fp8", "behind the cache"), ("8b-scaled", "everywhere")]
)
def test_on_a_gpu_the_many_cold_places_do_not_hide_where_it_shows(name, where):
    found, _ = judge(portrait("8b"), portrait(name))
    assert (found.where, found.is_real, found.worse) == (where, True, "server")


def test_a_harmless_flag_is_no_loss_though_a_coarse_cache_magnifies_it():
    found, _ = judge(portrait("q8-cache-q4"), portrait("q8-cache-q4-ub8"))
    assert 0.01 < found.divergence < found.line
    assert not found.is_real


@pytest.mark.parametrize(
    ("server", "where"),
    [
        (lambda: mixed(["chat"]), "in chats"),
        (lambda: mixed(["long"]), "in long prompts"),
        (lambda: mixed(ways=("cached", "writing")), "behind the cache"),
        (lambda: mixed(ways=("writing",)), "while decoding"),
        (mixed, "everywhere"),
    ],
)
def test_it_says_where_a_loss_shows_and_does_not_dilute_it(server, where):
    found, _ = judge(portrait("q8"), server())
    assert (found.where, found.divergence > 0.2) == (where, True)


def test_where_the_texts_cannot_tell_only_the_server_is_ever_guessed_to_be_the_worse():
    def decoding_alone(**described):  # what it writes itself has no right answer
        server = portrait("q8", **described)
        for passage in server.fingerprint.passages.values():
            passage.writing = [[token, 100] for token in range(8)]
        return server

    plain, overriding = {"arguments": {}}, {"arguments": {"--rope-scale": "2"}}
    assert judge(portrait("q8", **plain), decoding_alone(**overriding))[0].worse == "server"
    assert judge(portrait("q8", **overriding), decoding_alone(**plain))[0].worse is None
    undecided, _ = judge(portrait("q8", **plain), decoding_alone(**plain))
    assert (undecided.is_real, undecided.worse, undecided.likelier) == (True, None, "neither")


def test_an_8_bit_cache_does_not_make_the_reference_the_worse_of_a_larger_gap():
    reference, server = portrait("q8"), portrait("q4")
    server.description.card, reference.description.settings = (
        reference.description.card,
        {"cache_type": "q8_0"},
    )
    assert judge(reference, server)[0].worse is None


def test_a_clear_lead_outranks_what_is_known_beforehand():
    mended = portrait("q8", arguments={"--rope-freq-base": 100000})
    broken = mixed().model_copy(update={"description": portrait("q8", arguments={}).description})
    assert judge(mended, broken)[0].worse == "server"


def test_a_fault_that_only_blurs_a_model_does_not_pass_for_a_gain():
    def scaled(factor):
        server = portrait("q8")
        for passage in server.fingerprint.passages.values():
            for packed in [*passage.cold.values(), *passage.cached.values()]:
                whole = math.log(sum(math.exp(-factor * value / 1000) for value in packed[1::2]))
                packed[1::2] = [round(factor * value + 1000 * whole) for value in packed[1::2]]
        return server

    found, _ = judge(scaled(2), scaled(1))
    assert (found.is_real, found.worse) == (True, None)


def test_other_tokens_are_a_fault_of_the_same_model_and_no_fault_of_another():
    server = portrait("q8")
    server.fingerprint.cut[3:5] = [7]
    assert judge(portrait("q8"), server)[0].cuts_otherwise

    server.fingerprint.cut = [token + 1 for token in server.fingerprint.cut]
    assert judge(portrait("q8"), server)[0].cuts_otherwise
    server.description.card = {}
    other, _ = judge(portrait("q8"), server)
    assert (other.another_model, other.is_real, other.divergence) == (True, False, None)


def test_a_token_more_at_the_start_does_not_shift_the_places():
    server = portrait("q8")
    story = server.fingerprint.passages["story"]
    story.tokens.insert(0, 1)
    story.cold, story.cached = (
        {at + 1: top for at, top in way.items()} for way in (story.cold, story.cached)
    )
    found, apart = judge(portrait("q8"), server)
    assert (found.divergence, len(apart.places)) == (0, len(judge(portrait("q8"), portrait("q8"))[1].places))


def test_another_prompt_for_the_same_chat_is_shown_from_where_it_parts():
    ours = portrait("q8").fingerprint
    ours.chat = ours.chat.replace("<|im_start|>user", "[INST]")
    (found,) = in_the_chat(portrait("q8").fingerprint, ours)
    assert "[INST]" in found.server and "<|im_start|>user" in found.reference


TOPS = st.dictionaries(st.integers(0, 8), st.floats(-30, -2.4), min_size=1)


@settings(derandomize=True, max_examples=100)
@given(TOPS, TOPS)
def test_divergence_is_symmetric_and_zero_for_equals(one, other):
    assert divergence(one, one) == 0 <= divergence(one, other)
    assert divergence(one, other) == pytest.approx(divergence(other, one), abs=1e-12)


def test_lists_with_no_token_in_common_are_far_apart():
    assert divergence({1: -0.1, 2: -5.0}, {3: -0.1, 4: -5.0}) > 3


def test_the_texts_change_only_with_their_edition():
    whole = repr([texts.SHORT, texts.MESSAGES, texts.REPLY, texts.TO_CUT, texts.long_text(32)])
    assert (texts.EDITION, hashlib.sha256(whole.encode()).hexdigest()[:12]) == (1, "237f6653848e")
