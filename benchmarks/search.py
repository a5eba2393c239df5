"""How often a whole run confirms a cause that is not there, and how often it finds one that is.

Usage: python -m benchmarks.search [RUNS [FIRST_SEED]]
"""

import random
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
    in_order,
    investigate,
    noisy_speed,
    worst_share_of_false_causes,
)


def nobody(seed):
    return set()


def one(seed):
    return {FLAGS[seed % len(FLAGS)]}


def two(seed):
    return set(random.Random(seed).sample(FLAGS, 2))


def speed(spread, gain):
    """Any guilty flag that is left takes the whole gain away."""

    def world(seed, guilty):
        measure = noisy_speed(seed, spread, lambda on: 100 if guilty & on else 100 * (1 + gain))
        return Simulated(measure), SPEED % (90 * (1 + gain) if gain else 200)

    return world


def check(with_flag, without_flag, playbook=REQUEST):
    def world(seed, guilty):
        return Simulated(flaky_check(seed, lambda on: with_flag if guilty & on else without_flag)), playbook

    return world


def ordered(make):
    def world(seed, guilty):
        simulated, playbook = make(seed, guilty)
        return simulated, in_order(playbook)

    return world


def threshold(at_least, *, prints_figure=False):
    """On a server that does 100 tok/s, give or take 10% from start to start."""

    def world(seed, guilty):
        speed = noisy_speed(seed, 0.1)

        def measure(on, start):
            tok_s = speed(on, start)["tok_s"]
            return {"passed": tok_s >= at_least, "figure": tok_s if prints_figure else None}

        return Simulated(measure), COMMAND

    return world


WORLDS = {
    "no cause, starts 3% apart": (nobody, speed(0.03, 0)),
    "no cause, starts 10% apart": (nobody, speed(0.10, 0)),
    "no cause, a request that fails 40% of its runs": (nobody, check(0.4, 0.4)),
    "no cause, a figure 10% under its threshold": (nobody, threshold(110, prints_figure=True)),
    "no cause, a figure at its threshold": (nobody, threshold(100, prints_figure=True)),
    "no cause, a hidden figure 10% under it": (nobody, threshold(110)),
    "no cause, a hidden figure at it": (nobody, threshold(100)),
    "no cause, a hidden figure 5% over it": (nobody, threshold(95)),
    "a flag worth 20%, starts 3% apart": (one, speed(0.03, 0.2)),
    "a flag worth 100%, starts 10% apart": (one, speed(0.10, 1)),
    "a flag that fails 40% of a request's runs": (one, check(0.4, 0)),
    "a flag that fails 40% of a command's runs": (one, check(0.4, 0, COMMAND)),
    "a flag that always fails a request": (one, check(1, 0)),
    "a flag that always fails a command": (one, check(1, 0, COMMAND)),
    "two flags worth 100%, starts 3% apart": (two, speed(0.03, 1)),
    "in order: no cause, starts 10% apart": (nobody, ordered(speed(0.10, 0))),
    "in order: no cause, a hidden figure at it": (nobody, ordered(threshold(100))),
    "in order: one worth 20%, starts 3% apart": (one, ordered(speed(0.03, 0.2))),
    "in order: one worth 100%, starts 10% apart": (one, ordered(speed(0.10, 1))),
    "in order: one that always fails a request": (one, ordered(check(1, 0))),
    "in order: two worth 100%, starts 3% apart": (two, ordered(speed(0.03, 1))),
    "in order: two that always fail a request": (two, ordered(check(1, 0))),
}


def main(runs=1000, first_seed=1000):
    print(f"{'':<46}{'right':>8}{'false':>8}{'restarts':>10}")
    for name, (guilty, make) in WORLDS.items():
        seeds = range(first_seed, first_seed + (runs if guilty is nobody else runs // 5))
        summaries = {seed: investigate(*make(seed, guilty(seed))) for seed in seeds}
        named = {seed: " and ".join(culprits(summary)) for seed, summary in summaries.items()}
        right = sum(found == " and ".join(sorted(guilty(seed))) for seed, found in named.items() if found)
        false = sum(map(bool, named.values())) - right
        restarts = statistics.mean(summary.restarts for summary in summaries.values())
        print(f"{name:<46}{right / len(seeds):>8.1%}{false / len(seeds):>8.1%}{restarts:>10.1f}", flush=True)
    for name, playbook in (("", COMMAND), ("in order: ", in_order(COMMAND))):
        worst = worst_share_of_false_causes(every_fall_of_the_coin(playbook))
        print(f"{name + 'no cause, the worst coin for a start':<46}{'':>8}{worst:>8.2%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
