"""Finds the one suspect, among commits or patches, whose removal cures the symptom.

Point 0 is the host as found, and point n has the first n suspects removed.
"""

from orchestrator.ledger.bench import Bench, Next, Try
from orchestrator.ledger.entries import Trial
from orchestrator.transcript.actions import Call, Verdict

UNCLEAR = (1 / 3, 2 / 3)  # a block this far between the bad end and the good end is taken again


def bisect(bench: Bench) -> Next:
    return _Bisection(bench).advance()


class _Bisection:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.arms = bench, bench.spec.arms
        self.points: list[list[Call]] = [[], *(arm.changes for arm in self.arms)]
        self.usable = [n for n in range(1, len(self.points)) if not self.broken(self.points[n])]

    def broken(self, changes: list[Call]) -> bool:
        blocks = self.bench.blocks(changes)
        return bool(self.bench.failure(changes) or (blocks and self.bench.spoiled(blocks[0])))

    def advance(self) -> Next:
        bench = self.bench
        declined = next((t for t in bench.trials if t.error.startswith(("declined", "read-only"))), None)
        if declined or not self.usable:
            failure = declined or bench.failure(self.points[-1])
            return (
                bench.gave_up(failure) if failure else bench.verdict("inconclusive", "No trial was usable.")
            )
        good = self.usable[-1]
        if not (far := bench.blocks(self.points[good])):
            return Try(self.points[good])
        effect = bench.judge.effect(bench.reading(bench.baseline), bench.reading(far[-1]))
        if effect == "unclear" and len(far) < 2:
            return self.again(self.points[good])
        if effect != "gain":
            return self.cleared(good, far[-1], surely=effect == "none")
        bad = 0
        while between := [n for n in self.usable if bad < n < good]:
            middle = between[(len(between) - 1) // 2]
            if not (blocks := bench.blocks(self.points[middle])):
                return Try(self.points[middle])
            where = self.position(far[-1], blocks)
            if UNCLEAR[0] < where < UNCLEAR[1] and len(blocks) < 2:
                return self.again(self.points[middle])
            bad, good = (bad, middle) if where >= 0.5 else (middle, good)
        return self.confirm(bad, good)

    def position(self, good: Trial, blocks: list[Trial]) -> float:
        bench = self.bench
        return bench.judge.position(
            bench.reading(bench.baseline), bench.reading(good), bench.readings(blocks)
        )

    def again(self, changes: list[Call]) -> Try:
        return Try([*changes, Call(tool="server_restart")])  # each block needs a start of its own

    def cleared(self, removed: int, block: Trial, surely: bool) -> Verdict:
        story = f"{self.bench.story(self.bench.baseline, block)} with {removed} of {len(self.arms)} removed"
        if not surely:
            return self.bench.verdict("inconclusive", f"{story}: too small a gain to follow.", block)
        cleared = [arm.label for arm in self.arms[:removed]]
        if removed < len(self.arms):
            words = f"{story}. Removing the others gave no working server, so they are not cleared."
            return self.bench.verdict("inconclusive", words, block, cleared=cleared)
        words = f"{story}. That clears them, and nothing else."
        return self.bench.verdict("ruled_out", words, block, cleared=cleared)

    def confirm(self, bad: int, good: int) -> Next:
        """The blocks on each side of the boundary serve as the judge's A and B blocks."""
        bench = self.bench
        a = [bench.baseline, *self.blocks(range(bad + 1))]
        b = self.blocks(range(good, len(self.points)))
        if len(a) < 2:
            return bench.gave_up(failure) if (failure := bench.failure([])) else Try([])
        if bench.judge.effect(bench.reading(a[-1]), bench.reading(b[0])) == "none":
            return bench.verdict("ruled_out", f"{bench.story(a[0], b[0], a[-1])}: the restart did it.", b[0])
        suspects = self.arms[bad:good]
        final = self.points[good]
        if len(suspects) == 1 and (fix := suspects[0].fix) and not self.broken(fix):
            if not (alone := bench.blocks(fix)):
                return Try(fix)
            if self.position(b[0], alone) >= 0.5:
                final, b = fix, [*b, *(block for block in alone if block not in b)]
        if len(b) < 2 or not bench.in_force(final):
            return self.again(final)
        culprit = " or ".join(arm.label for arm in suspects)
        last = bench.blocks(final)[-1]
        words = f"{bench.story(a[0], last)} without {culprit} ({len(a)} starts with it, {len(b)} without)."
        found = {
            "culprit": culprit,
            "diff": "\n".join(arm.detail for arm in suspects),
            "table": [
                (arm.label, bench.state.value(t)) for arm in self.arms for t in bench.blocks(arm.changes)
            ],
        }
        if not bench.judge.beats(bench.readings(a), bench.readings(b)):
            return bench.verdict("inconclusive", f"{words} The gain is within the noise.", last, **found)
        return bench.confirmed(words, last, **found)

    def blocks(self, numbers: range) -> list[Trial]:
        usable = [n for n in numbers if n == 0 or n in self.usable]
        return [block for n in usable for block in self.bench.blocks(self.points[n])]
