"""Zeros that a download left, and zeros that a model is meant to have."""

import json
import random
import struct

import pytest

ROWS, ROW, MIB = 2048, 2000, 1 << 20  # of each tensor


def model(folder, zeros):
    """`zeros` gives where they begin and end, from where the first tensor begins."""
    size = ROWS * ROW
    entries = {
        name: {"dtype": "BF16", "shape": [ROWS, ROW // 2], "data_offsets": [at * size, (at + 1) * size]}
        for at, name in enumerate(("embed.weight", "up.weight", "down.weight"))
    }
    header = json.dumps(entries).encode()
    data = bytearray(struct.pack("<Q", len(header)) + header + random.Random(1).randbytes(3 * size))
    for start, end in zeros(8 + len(header)):
        data[start:end] = bytes(end - start)
    (folder / "model.safetensors").write_bytes(data)
    return str(folder)


@pytest.mark.parametrize(
    ("zeros", "words"),
    [
        (lambda first: [(5 * MIB, 6 * MIB)], "1.0 MiB of zeros from byte 5242880, in up.weight"),
        (lambda first: [(3 * MIB, 5 * MIB)], "in embed.weight and 1 more"),
        (lambda first: [(11 * MIB, first + 3 * ROWS * ROW)], "from byte 11534336"),  # never finished
    ],
)
def test_a_hole_is_found_with_its_place(tmp_path, probe, zeros, words):
    (hole,) = probe("model_inspect", path=model(tmp_path, zeros), find_holes=True)["holes"]
    assert words in hole


@pytest.mark.parametrize(
    "zeros",
    [
        lambda first: [],
        lambda first: [(first + 1500 * ROW, first + ROWS * ROW)],
        lambda first: [(first + ROWS * ROW, first + 2 * ROWS * ROW)],
        lambda first: [(first + row * ROW + 100, first + (row + 1) * ROW) for row in range(3 * ROWS)],
        lambda first: [
            (first + row * ROW + (600 if row < 900 else 0), first + (row + 1) * ROW) for row in range(ROWS)
        ],
    ],
    ids=["none", "padded rows", "a pruned tensor", "mostly zeros", "padded rows and columns"],
)
def test_zeros_that_are_meant_are_no_hole(tmp_path, probe, zeros):
    assert probe("model_inspect", path=model(tmp_path, zeros), find_holes=True)["holes"] == []


@pytest.mark.parametrize(
    ("pattern", "holes"), [(b"\0\0\0\x80", 0), (b"\0\0\x31\x3d", 1)], ids=["-0", "upcast"]
)
def test_weights_whose_bytes_are_half_zero_are_told_from_padding(tmp_path, probe, pattern, holes):
    file = tmp_path / "model.safetensors"
    model(tmp_path, lambda first: [])
    header = file.read_bytes()[: -3 * ROWS * ROW]
    weights = bytearray(pattern * (3 * ROWS * ROW // len(pattern)))
    weights[900 * ROW + 600 : 1500 * ROW] = bytes(600 * ROW - 600)
    file.write_bytes(header + weights)
    assert len(probe("model_inspect", path=str(tmp_path), find_holes=True)["holes"]) == holes
