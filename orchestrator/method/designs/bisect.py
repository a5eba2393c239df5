"""Finds the one suspect, among commits or patches, whose removal cures the symptom.

Point 0 is the host as found, and point n has the first n suspects removed.
"""

from orchestrator.ledger.entries import Trial
from orchestrator.method.evidence import Evidence, Next, Try
from orchestrator.method.figures import some_of
from orchestrator.transcript.actions import Arm, Call, Verdict

UNCLEAR = (1 / 3, 2 / 3)  # a block this far between the bad end and the good end is taken again
MOST_STARTS = 5  # without the suspect, to confirm a small gain
MOST_ALONE = 8  # of suspects that cannot be removed together, so many are tried one at a time


def bisect(evidence: Evidence) -> Next:
    return _Bisection(evidence).advance()


class _Bisection:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.arms = evidence, evidence.spec.arms
        self.points: list[list[Call]] = [[], *(arm.changes for arm in self.arms)]
        self.usable = [n for n in range(1, len(self.points)) if not self.broken(self.points[n])]

    def broken(self, changes: list[Call]) -> bool:
        blocks = self.evidence.blocks(changes)
        return bool(self.evidence.spoiled(blocks[0])) if blocks else bool(self.evidence.failure(changes))

    def advance(self) -> Next:
        """Everything is removed first. If that does not run, the most that does is found by halves."""
        evidence = self.evidence
        if declined := next((t for t in evidence.trials if t.problem == "declined"), None):
            return evidence.gave_up(declined)
        works, fails, point = 0, len(self.points), len(self.arms)
        while works < point < fails:
            if point not in self.usable:
                fails = point
            elif (helps := self.helps(self.points[point])) is True:
                return self.narrow(point)
            elif isinstance(helps, Try):
                return helps
            else:
                works = point
            point = (works + fails) // 2
        return self.one_at_a_time(works)

    def helps(self, changes: list[Call]) -> Try | bool | None:
        """None: too small a gain to follow, even when measured again."""
        evidence = self.evidence
        if not (blocks := evidence.blocks(changes)):
            return Try(changes)
        effect = evidence.judge.effect(evidence.reading(evidence.baseline), evidence.reading(blocks[-1]))
        if effect == "unclear" and len(blocks) < 2 and not evidence.failure(changes):
            return Try.on_new_start(changes)
        return None if effect == "unclear" else effect == "gain"

    def narrow(self, good: int) -> Next:
        evidence, bad = self.evidence, 0
        far = evidence.blocks(self.points[good])[-1]
        while between := [n for n in self.usable if bad < n < good]:
            middle = between[(len(between) - 1) // 2]
            if not (blocks := evidence.blocks(changes := self.points[middle])):
                return Try(changes)
            where = self.position(far, blocks)
            sides = {self.position(far, [block]) >= 0.5 for block in blocks}
            wanted = 3 if len(sides) > 1 else 2 if UNCLEAR[0] < where < UNCLEAR[1] else 1
            if len(blocks) < wanted and not evidence.failure(changes):
                return Try.on_new_start(changes)
            bad, good = (bad, middle) if where >= 0.5 else (middle, good)
        if self.rests_on_one_start(bad, far):
            return Try.on_new_start(self.points[bad])
        # The blocks on each side of the boundary serve as the judge's A and B blocks.
        with_it, without = self.blocks(range(bad + 1)), self.blocks(range(good, len(self.points)))
        return self.confirm(self.arms[bad:good], self.points[good], with_it, without)

    def rests_on_one_start(self, bad: int, far: Trial) -> bool:
        """Removing the next suspect alone did not help, so this point's one block may be a slow start."""
        evidence, fix = self.evidence, self.arms[bad].fix
        alone = evidence.blocks(fix) if fix else []
        doubtful = bad and alone and self.position(far, alone) < 0.5
        return (
            bool(doubtful)
            and len(evidence.blocks(self.points[bad])) < 2
            and not evidence.failure(self.points[bad])
        )

    def one_at_a_time(self, removed: int) -> Next:
        """Past a suspect that the server cannot run without, the others are taken out singly."""
        cleared = self.arms[:removed] if removed and self.helps(self.points[removed]) is False else []
        rest = self.arms[removed:]
        for arm in rest if len(rest) <= MOST_ALONE else []:
            if arm.fix is None or self.broken(arm.fix):
                continue
            helps = self.helps(arm.fix)
            if isinstance(helps, Try):
                return helps
            if helps:
                return self.confirm(
                    [arm], arm.fix, self.blocks(range(removed + 1)), self.evidence.blocks(arm.fix)
                )
            if helps is False:
                cleared.append(arm)
        return self.no_culprit(removed, [arm.label for arm in cleared])

    def position(self, good: Trial, blocks: list[Trial]) -> float:
        evidence = self.evidence
        return evidence.judge.position(
            evidence.reading(evidence.baseline), evidence.reading(good), evidence.readings(blocks)
        )

    def no_culprit(self, removed: int, cleared: list[str]) -> Verdict:
        evidence = self.evidence
        if not removed and not cleared:
            failure = evidence.failure(self.points[-1])
            return (
                evidence.gave_up(failure)
                if failure
                else evidence.verdict("inconclusive", "No trial was usable.")
            )
        block = evidence.blocks(self.points[removed])[-1] if removed else None
        story = evidence.story(evidence.baseline, *filter(None, [block]))
        story += f" with {removed} of {len(self.arms)} removed"
        if len(cleared) == len(self.arms):
            words = f"{story}. That clears them, and nothing else."
            return evidence.verdict("ruled_out", words, block, cleared=cleared)
        if removed == len(self.arms):
            return evidence.verdict("inconclusive", f"{story}: too small a gain to follow.", block)
        left = [arm.label for arm in self.arms if arm.label not in cleared]
        named = some_of(left)
        words = f"{story}. Removing more gave no working server, so these are not cleared: {named}."
        return evidence.verdict("inconclusive", words, block, cleared=cleared)

    def confirm(self, suspects: list[Arm], final: list[Call], with_it: list[Trial], b: list[Trial]) -> Next:
        evidence = self.evidence
        a = [evidence.baseline, *with_it]
        # One slow start may have steered the search here, so it cannot be its own witness.
        if len(with_it) < 2 and not evidence.blocks([]):
            return evidence.gave_up(failure) if (failure := evidence.failure([])) else Try([])
        for block in evidence.blocks([]) or with_it[-1:]:
            if evidence.judge.effect(evidence.reading(block), evidence.reading(b[0])) == "none":
                story = evidence.story(a[0], b[0], block)
                return evidence.verdict(
                    "ruled_out", f"{story}. So the gain comes from restarting, not from these suspects.", b[0]
                )
        if len(suspects) == 1 and (fix := suspects[0].fix) and not self.broken(fix):
            if not (alone := evidence.blocks(fix)):
                return Try(fix)
            if self.position(b[0], alone) >= 0.5 and evidence.healthy(alone[-1]) >= evidence.healthy(b[0]):
                final, b = fix, [*b, *(block for block in alone if block not in b)]
        if len(b) < 2 or not evidence.in_force(final):
            return (
                evidence.gave_up(failure) if (failure := evidence.failure(final)) else Try.on_new_start(final)
            )
        culprit = " or ".join(arm.label for arm in suspects)
        last = evidence.blocks(final)[-1]
        words = f"{evidence.story(a[0], last)} without {culprit} ({len(a)} starts with it, {len(b)} without)."
        if final != suspects[0].fix and suspects[0] is not self.arms[0]:
            words += " It was not enough, or not possible, to remove it alone: those before it are out too."
        found = {"culprit": culprit, "diff": "\n".join(arm.detail for arm in suspects), "table": self.table()}
        if not evidence.judge.beats(evidence.readings(a), evidence.readings(b)):
            return evidence.verdict("inconclusive", f"{words} The gain is within the noise.", last, **found)
        if not evidence.judge.is_certain(evidence.readings(a), evidence.readings(b)):
            if len(b) < MOST_STARTS:
                return Try.on_new_start(final)
            return evidence.verdict(
                "inconclusive", f"{words} Starts vary too much to be sure.", last, **found
            )
        return evidence.confirmed(words, last, **found)

    def table(self) -> list[tuple[str, float | None]]:
        evidence = self.evidence
        rows = [("as found", evidence.baseline.value)]
        for count, arm in enumerate(self.arms, start=1):
            label = f"{count} out, as far as {arm.label}"
            rows += [(label, block.value) for block in evidence.blocks(arm.changes)]
        return rows

    def blocks(self, numbers: range) -> list[Trial]:
        usable = [n for n in numbers if n == 0 or n in self.usable]
        return [block for n in usable for block in self.evidence.blocks(self.points[n])]
