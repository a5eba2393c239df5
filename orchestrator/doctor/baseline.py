"""What has changed since the last run that found the server well."""

from collections.abc import Iterator

from orchestrator.doctor.findings import Finding
from orchestrator.doctor.seen import Seen

SLOWER = 0.67  # two short measurements on a shared host differ by more than a careful one would


def reference_speed(seen: Seen) -> float | None:
    """The baseline's, if it was taken on this model, with one plain request at a time."""
    earlier = seen.brief.earlier or {}
    workload = earlier.get("workload", {})
    is_plain = workload.get("concurrency", 1) == 1 and not {"prompts", "prompt_tokens"} & workload.keys()
    same_model = earlier.get("model_path") == seen.server.get("model_path")
    return earlier.get("tok_s") if is_plain and same_model else None


def is_slower(seen: Seen) -> bool:
    then, now = reference_speed(seen), seen.latest("benchmark")
    return bool(then and now.get("tok_s") and not now.get("disturbed") and now["tok_s"] < SLOWER * then)


def findings(seen: Seen) -> Iterator[Finding]:
    changes, earlier = seen.latest("server_changes"), seen.brief.earlier or {}
    parts = ("launch", "software", "commit", "gpus")
    changed = (
        [line for part in parts for line in changes.get(part) or []] if changes.get("same_server") else []
    )
    since = f"Since {earlier.get('date')}: {'; '.join(changed[:6])}." if changed else ""
    if is_slower(seen):
        neighbours = seen.latest("host_inspect").get("other_load") or []
        beside = f" Meanwhile {'; '.join(neighbours)}." if neighbours else ""
        speeds = f"It decodes {seen.latest('benchmark')['tok_s']:g} tok/s, and did {earlier['tok_s']:g}."
        yield Finding(
            id="slower-than-before",
            severity="fault" if changed and not neighbours else "warning",
            claim="The server is slower than it was.",
            evidence=f"{speeds} {since}".strip() + beside,
            playbook="throughput_regression",
            vars={"baseline": earlier["tok_s"]},
        )
    elif changed:
        claim = "The server has changed since it was last found well."
        yield Finding(id="changed-since-baseline", severity="note", claim=claim, evidence=since)
