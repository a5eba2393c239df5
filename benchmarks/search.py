"""How often a whole run confirms a cause that is not there, and how often it finds one that is.

Usage: python -m benchmarks.search [RUNS]
"""

import statistics
import sys

from tests.support.simulated import (
    BY_FIGURE,
    CHECK,
    FLAGS,
    SPEED,
    Simulated,
    culprits,
    flaky_check,
    investigate,
    noisy_speed,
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


def check(with_flag, without_flag):
    def share_failing(seed):
        return lambda on: with_flag if guilty(seed) in on else without_flag

    return lambda seed: (Simulated(flaky_check(seed, share_failing(seed))), CHECK)


def threshold(prints_figure):
    def world(seed):
        speed = noisy_speed(seed, 0.1)

        def measure(on, start):
            tok_s = speed(on, start)["tok_s"]
            return {"passed": tok_s >= 110, "figure": tok_s if prints_figure else None}

        return Simulated(measure), BY_FIGURE

    return world


WORLDS = {
    "no cause, starts 3% apart": speed(0.03, 0),
    "no cause, starts 10% apart": speed(0.10, 0),
    "no cause, a check that fails 40% of its runs": check(0.4, 0.4),
    "no cause, a figure 10% under its threshold": threshold(prints_figure=True),
    "no cause, the same with the figure hidden": threshold(prints_figure=False),
    "a flag worth 20%, starts 3% apart": speed(0.03, 0.2),
    "a flag worth 100%, starts 10% apart": speed(0.10, 1),
    "a flag that fails 40% of a check's runs": check(0.4, 0),
}


def main(runs):
    print(f"{'':<46}{'right':>8}{'false':>8}{'restarts':>10}")
    for name, make in WORLDS.items():
        has_cause = not name.startswith("no cause")
        seeds = range(1000, 1000 + (runs // 5 if has_cause else runs))
        summaries = {seed: investigate(*make(seed)) for seed in seeds}
        named = {seed: " and ".join(culprits(summary)) for seed, summary in summaries.items()}
        right = sum(has_cause and found == guilty(seed) for seed, found in named.items())
        false = sum(map(bool, named.values())) - right
        restarts = statistics.mean(summary.restarts for summary in summaries.values())
        print(f"{name:<46}{right / len(seeds):>8.1%}{false / len(seeds):>8.1%}{restarts:>10.1f}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
