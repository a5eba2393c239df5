import json
from types import SimpleNamespace

import pytest

from orchestrator_tools.engines import ENGINES
from orchestrator_tools.host.values import HttpReply
from orchestrator_tools.measures.answers.layers import turn_end
from orchestrator_tools.measures.answers.template import _foreign_markers

HARMONY = (
    "{% for m in messages %}<|start|>{{ m.role }}"
    "{{ '<|channel|>final' if m.role == 'assistant' else '' }}<|message|>{{ m.content }}"
    "{{ '<|return|>' if loop.last and not add_generation_prompt else '<|end|>' }}{% endfor %}"
)
IN_HARMONY = "<|start|>assistant<|channel|>final<|message|>Good day.<|end|><|start|>user<|message|>Thanks."
IN_CHATML = "<|im_start|>assistant\nGood day.<|im_end|>\n<|im_start|>user\nThanks."


def complaint(template, written):
    reply = HttpReply(200, json.dumps({"prompt": written}), [], 0, 0)
    api = SimpleNamespace(engine=ENGINES["llamacpp"], post_one=lambda route, body: reply)
    model = SimpleNamespace(chat_template=template, stop_tokens=["<|return|>"])
    return _foreign_markers(SimpleNamespace(api=api, model=model))


@pytest.mark.parametrize("template", [HARMONY, HARMONY.replace("<|return|>", "<|end|>")])
def test_earlier_turns_may_end_with_another_token_than_a_reply_does(template):
    assert turn_end(template) == "<|return|>"
    assert complaint(template, IN_HARMONY) is None
    assert "ends each turn with <|end|>" in complaint(template, IN_CHATML)
