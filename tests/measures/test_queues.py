"""A queue is told from a slow server by what the other requests got meanwhile."""

import pytest

from orchestrator_tools.engines.base import Prompt
from orchestrator_tools.engines.reply import Reply
from orchestrator_tools.host.values import HttpReply
from orchestrator_tools.measures.latency.probe import Latency, _add_queue, _add_window
from orchestrator_tools.measures.latency.window import Window
from orchestrator_tools.measures.latency.workloads import Timed, _timed


def request(sent_at, wait, prompt_tokens=40):
    arrivals = [wait + token / 32 for token in range(32)]
    reply = Reply(
        status=200, seconds=wait + 1, first_token_s=wait, arrivals=arrivals, prompt_tokens=prompt_tokens
    )
    return Timed(Prompt("", 32), reply, sent_at, sent_at + reply.seconds)


def judged(sent, limit):
    result = Latency(workload="", traffic="")
    _add_queue(result, sent, limit)
    return result.queued, result.passed_over


ONE_AT_A_TIME = [request(at / 100, wait=at + 0.05) for at in range(4)]


def test_more_requests_than_slots_are_a_queue():
    assert judged(ONE_AT_A_TIME, limit=1) == (True, None)


def test_requests_that_wait_beside_free_slots_are_passed_over():
    assert judged(ONE_AT_A_TIME, limit=4) == (False, 3)


def test_a_stall_that_holds_up_everyone_is_no_queue():
    assert judged([request(at / 100, wait=5) for at in range(4)], limit=4) == (False, 0)


def test_long_prompts_may_take_many_steps_of_the_others():
    assert judged([request(at / 100, at + 0.05, prompt_tokens=8000) for at in range(4)], limit=4) == (
        False,
        0,
    )


def test_a_client_that_asks_again_at_once_is_counted_once():
    """The first reply's 0.99996 s are shown as 1 s, by when the next request has been sent."""
    done = '{"content": "a", "stop_type": "limit"}'
    answers = [HttpReply(200, done, [], began=at, seconds=0.99996) for at in (0, 0.99998) * 4]
    result = Latency(workload="", traffic="")
    _add_queue(result, [_timed(Prompt("", 32), "/completion", each) for each in answers], 4)
    assert (result.clients, result.queued) == (4, False)


def test_a_queue_that_the_server_does_not_show_is_unknown():
    result = Latency(workload="", traffic="")
    _add_window(result, Window(seconds=5, running=3), 3)
    assert (result.queued, result.waited, result.passed_over) == (None, None, None)


@pytest.mark.parametrize(("spare", "is_blamed"), [(1, False), (3, True)])
def test_one_connection_beyond_the_slots_is_only_a_lead(spare, is_blamed):
    result = Latency(workload="", traffic="")
    _add_window(result, Window(seconds=5, running=4, waiting=spare, waiting_by_connections=True), 4)
    assert (result.queued, result.waited) == (is_blamed, not is_blamed)


def test_a_limit_that_is_not_known_is_not_blamed():
    result = Latency(workload="", traffic="")
    _add_queue(result, ONE_AT_A_TIME, None)
    assert (result.queued, result.waited) == (False, True)


@pytest.mark.parametrize(("limit", "is_blamed"), [(3, True), (64, False), (None, False)])
def test_watched_requests_are_a_queue_only_if_the_limit_is_reached(limit, is_blamed):
    result = Latency(workload="", traffic="")
    _add_window(result, Window(seconds=5, running=3, waiting=9), limit)
    assert (result.queued, result.waited) == (is_blamed, not is_blamed)
