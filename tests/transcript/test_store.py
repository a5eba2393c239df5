import json
import shutil
from pathlib import Path
from typing import get_args

import jsonschema
import pytest

from orchestrator.transcript import events as e
from orchestrator.transcript import schema, store
from orchestrator.transcript.actions import Call
from orchestrator_tools.errors import UserError
from tests.support.recordings import TWO_FAULTS, WRONG_LAYERS, lines_of, records_of, stored

DOCS = Path(__file__).parents[2] / "docs"
STARTED = e.Started(seq=1, run="r", mode="run", consent="yes")
LARGE = e.Probed(seq=2, call=Call(tool="file_read"), result={"text": "x" * store.LONGEST_LINE})


def written(folder, *events):
    writer = store.Writer(folder)
    for event in events:
        writer.append(event)
    writer.close()
    return folder


def read(folder):
    reader = store.Reader(folder)
    return reader.read(), reader.damage


def test_events_come_back_as_written(tmp_path):
    events = [STARTED, e.Said(seq=2, text="two\nlines \u2028 and \x00 ünïcode")]
    assert read(written(tmp_path, *events)) == (events, [])


def test_a_large_event_lies_beside_the_transcript_and_moves_with_it(tmp_path):
    written(tmp_path / "here", STARTED, LARGE)
    moved = Path(shutil.move(tmp_path / "here", tmp_path / "there"))
    assert lines_of(moved)[1] == '{"beside":2}'
    assert read(moved) == ([STARTED, LARGE], [])


def test_a_large_event_that_was_left_behind_is_damage(tmp_path):
    shutil.rmtree(written(tmp_path, STARTED, LARGE) / "outputs")
    events, damage = read(tmp_path)
    assert events == [STARTED]
    assert "Line 2" in damage[0]


def test_unknown_fields_and_event_types_are_kept(tmp_path):
    records = records_of(TWO_FAULTS)[:4]
    records[3] |= {"weather": "fine"}
    records[3]["call"] |= {"retries": 2}
    records.append({"type": "sang", "seq": 5, "time": 1.0, "lane": "main", "song": "la"})
    events, damage = read(stored(tmp_path, records))
    assert [event.model_dump() for event in events[3:]] == records[3:]
    assert damage == []


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    stored(tmp_path, [{"type": "begun", "format": e.FORMAT + 1}])
    with pytest.raises(UserError, match=rf"format {e.FORMAT + 1}.*Upgrade"):
        read(tmp_path)


@pytest.mark.parametrize("at", [0, 2])
@pytest.mark.parametrize(
    "junk", ['{"type":"sa', "[]", "7", "{}", '{"type":"said"}', '{"beside":"../x"}', "\0"]
)
def test_a_damaged_line_is_named_and_the_rest_is_read(tmp_path, at, junk):
    lines = lines_of(TWO_FAULTS)[:4]
    lines[at] = junk
    events, damage = read(stored(tmp_path, lines))
    assert [event.seq for event in events] == [seq for seq in (1, 2, 3, 4) if seq != at + 1]
    assert damage == [f"Line {at + 1} of {tmp_path / store.TRANSCRIPT} is damaged."]


def test_a_transcript_saved_with_a_bom_and_crlf_reads_like_a_clean_one(tmp_path):
    clean = (TWO_FAULTS / store.TRANSCRIPT).read_bytes()
    (tmp_path / store.TRANSCRIPT).write_bytes(b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n") + b"\r\n")
    assert read(tmp_path) == read(TWO_FAULTS)


def test_a_half_written_line_is_read_once_it_is_whole(tmp_path):
    reader = store.Reader(written(tmp_path, STARTED))
    said = e.Said(seq=2, text="hello")
    line = said.model_dump_json() + "\n"
    with (tmp_path / store.TRANSCRIPT).open("a") as file:
        print(line[:9], end="", file=file, flush=True)
        assert reader.read() == [STARTED]
        print(line[9:], end="", file=file, flush=True)
    assert (reader.read(), reader.damage) == ([said], [])


def test_a_writer_drops_the_line_that_a_crash_tore(tmp_path):
    with (written(tmp_path, STARTED) / store.TRANSCRIPT).open("a") as file:
        file.write('{"type":"sa')
    said = e.Said(seq=2, text="again")
    assert read(written(tmp_path, said)) == ([STARTED, said], [])


def test_a_run_has_one_writer_at_a_time(tmp_path):
    writer = store.Writer(tmp_path)
    assert store.is_being_written(tmp_path)
    with pytest.raises(UserError, match="still going"):
        store.Writer(tmp_path)
    writer.close()
    assert not store.is_being_written(tmp_path)


def test_a_run_is_found_by_id_by_path_or_as_the_last(tmp_path):
    first, second = (written(tmp_path / name, STARTED) for name in ("run-a", "run-b"))
    names = ["run-a", str(first), str(first / store.TRANSCRIPT), "last"]
    assert [store.find_run(name, tmp_path) for name in names] == [first, first, first, second]
    with pytest.raises(UserError, match="run-b"):
        store.find_run("run-c", tmp_path)


def test_the_published_schema_is_that_of_the_event_types():
    remedy = "Run: python -m orchestrator.transcript.schema > docs/transcript.schema.json"
    is_current = (DOCS / "transcript.schema.json").read_text() == schema.text()
    assert is_current, remedy


def test_the_schema_accepts_what_is_stored_and_refuses_what_is_not():
    jsonschema.Draft202012Validator.check_schema(schema.schema())
    validator = jsonschema.Draft202012Validator(schema.schema())
    envelope = {"seq": 1, "time": 1.5, "lane": "main"}
    for line in [*records_of(WRONG_LAYERS), {"beside": 2}, {"type": "sang", **envelope}]:
        validator.validate(line)
    wrong = [{"type": "said", **envelope}, {"type": "said", "text": "no envelope"}, {"beside": "x"}]
    assert not any(map(validator.is_valid, wrong))
    assert json.loads(schema.text())["$defs"]["Task"]["properties"]["title"] == {"type": "string"}


def test_the_manual_names_every_event_type():
    manual = (DOCS / "transcripts.md").read_text()
    types = [kind.model_fields["type"].default for kind in get_args(e.KnownEvent)]
    assert [name for name in types if f"`{name}`" not in manual] == []
