import pytest

from orchestrator.inputs.questions import read_questions
from orchestrator_tools.errors import UserError

FILES = {
    "q.txt": "What is 2 + 2? => 4\n",
    "q.jsonl": '{"prompt": "What is 2 + 2?", "expected": 4}\n',
    "q.csv": "Question;Expected answer\nWhat is 2 + 2?;4\n",
    "q.yaml": "- {prompt: 'What is 2 + 2?', expect: '4'}\n",
}


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_prompt_and_its_answer(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    assert read_questions(tmp_path / name) == [{"prompt": "What is 2 + 2?", "expect": "4"}]


def test_a_prompt_with_no_answer_names_its_line(tmp_path):
    (tmp_path / "q.txt").write_text("One? => 1\nTwo?\n")
    with pytest.raises(UserError, match=r"q\.txt:2: .*expected answer"):
        read_questions(tmp_path / "q.txt")
