"""How often a whole run confirms a cause that is not there, and how often it finds one that is.

Usage: python -m benchmarks.search [RUNS [FIRST_SEED]]
"""

import statistics
import sys

from tests.support.simulated import (
    COMMAND,
    FLAGS,
    REQUEST,
    SPEED,
    Simulated,
    culprits,
    every_fall_of_the_coin,
    flaky_check,
    investigate,
    noisy_speed,
    worst_share_of_false_causes,
)


def guilty(seed):
    return FLAGS[seed % len(FLAGS)]


def speed(spread, gain):
    def level(seed):
        return lambda on: 100 if guilty(seed) in on else 100 * (1 + gain)

    return lambda seed: (
        Simulated(noisy_speed(seed, spread, level(seed))),
        SPEED % (90 * (1 + gain) if gain else 200),
    )


def check(with_flag, without_flag, playbook=REQUEST):
    def share_failing(seed):
        return lambda on: with_flag if guilty(seed) in on else without_flag

    return lambda seed: (Simulated(flaky_check(seed, share_failing(seed))), playbook)


def threshold(at_least, *, prints_figure=False):
    """On a server that does 100 tok/s, give or take 10% from start to start."""

    def world(seed):
        speed = noisy_speed(seed, 0.1)

        def measure(on, start):
            tok_s = speed(on, start)["tok_s"]
            return {"passed": tok_s >= at_least, "figure": tok_s if prints_figure else None}

        return Simulated(measure), COMMAND

    return world


WORLDS = {
    "no cause, starts 3% apart": speed(0.03, 0),
    "no cause, starts 10% apart": speed(0.10, 0),
    "no cause, a request that fails 40% of its runs": check(0.4, 0.4),
    "no cause, a figure 10% under its threshold": threshold(110, prints_figure=True),
    "no cause, a figure at its threshold": threshold(100, prints_figure=True),
    "no cause, a hidden figure 10% under it": threshold(110),
    "no cause, a hidden figure at it": threshold(100),
    "no cause, a hidden figure 5% over it": threshold(95),
    "a flag worth 20%, starts 3% apart": speed(0.03, 0.2),
    "a flag worth 100%, starts 10% apart": speed(0.10, 1),
    "a flag that fails 40% of a request's runs": check(0.4, 0),
    "a flag that fails 40% of a command's runs": check(0.4, 0, COMMAND),
    "a flag that always fails a request": check(1, 0),
    "a flag that always fails a command": check(1, 0, COMMAND),
}


def main(runs=1000, first_seed=1000):
    print(f"{'':<46}{'right':>8}{'false':>8}{'restarts':>10}")
    for name, make in WORLDS.items():
        has_cause = not name.startswith("no cause")
        seeds = range(first_seed, first_seed + (runs // 5 if has_cause else runs))
        summaries = {seed: investigate(*make(seed)) for seed in seeds}
        named = {seed: " and ".join(culprits(summary)) for seed, summary in summaries.items()}
        right = sum(has_cause and found == guilty(seed) for seed, found in named.items())
        false = sum(map(bool, named.values())) - right
        restarts = statistics.mean(summary.restarts for summary in summaries.values())
        print(f"{name:<46}{right / len(seeds):>8.1%}{false / len(seeds):>8.1%}{restarts:>10.1f}", flush=True)
    worst = worst_share_of_false_causes(every_fall_of_the_coin(COMMAND))
    print(f"{'no cause, each start a toss of the worst coin':<46}{'':>8}{worst:>8.2%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
