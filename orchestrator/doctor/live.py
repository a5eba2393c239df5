"""Findings from a short look at other people's requests. Queues and a full cache are high_latency's."""

from collections.abc import Iterator

from orchestrator.doctor.findings import Finding
from orchestrator.doctor.seen import Seen

ENOUGH_REQUESTS, WORTH_CACHING_TOKENS, COLD_SHARE = 5, 200, 0.15
SLOW_S, NOTICEABLE_S, TIMES_SLOWER = 5, 1, 3
ACCEPTANCE_FELL = 0.8


def findings(seen: Seen) -> Iterator[Finding]:
    live = {
        name: value for name, value in (seen.latest("latency").get("live") or {}).items() if value is not None
    }
    window = f"In {live.get('seconds', 0):g} s"
    if errors := live.get("errors"):
        yield Finding(
            id="requests-fail",
            severity="fault" if errors > 1 else "warning",
            claim="The server is failing requests.",
            evidence=f"{window}, {errors} ended with a server error.",
            remedy="Save one that fails, and give it to `orchestrator run failing_check --var request=FILE`.",
        )

    requests = live.get("requests", 0)
    has_long_prompts = (
        requests >= ENOUGH_REQUESTS and live.get("prompt_tokens", 0) >= WORTH_CACHING_TOKENS * requests
    )
    if (
        has_long_prompts
        and not seen.only_scores
        and live.get("cached_share", 1) < COLD_SHARE
        and seen.server.get("prefix_cache") is not False
    ):
        yield Finding(
            id="cold-prefix-cache",
            severity="warning",
            claim="The prefix cache hardly helps this traffic.",
            evidence=f"{window}, it held {live['cached_share']:.0%} of {live['prompt_tokens']} tokens.",
            remedy="If the prompts should share a beginning, add --var prompts=FILE to see where they part.",
            playbook="high_latency",
        )

    wait, earlier = live.get("mean_ttft_s", 0), live.get("earlier_ttft_s")
    has_slowed = earlier is not None and wait > max(NOTICEABLE_S, TIMES_SLOWER * earlier)
    if wait > SLOW_S or has_slowed:
        before = f", against {earlier:.2g} s before" if earlier else ""
        yield Finding(
            id="slow-first-tokens",
            severity="warning",
            claim="First tokens are slow to come.",
            evidence=f"{window}, they took {wait:.1f} s on average{before}.",
            playbook="high_latency",
        )

    now, then = live.get("accept_length"), live.get("earlier_accept_length")
    if now and then and now < ACCEPTANCE_FELL * then:
        yield Finding(
            id="acceptance-falling",
            severity="warning",
            claim="Fewer of the draft's tokens are accepted than before.",
            evidence=f"{window}, accept length was {now:.2f}, against {then:.2f} earlier.",
            playbook="low_accept_length",
        )
