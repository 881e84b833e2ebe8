"""Tries one recipe on the base commit, in a fresh sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from contracts.checks import Tally
from contracts.errors import EnvironmentFailure, SetupFailure, ToolchainUnavailable
from contracts.ports.workbench import Announce, Workbench, Workbenches
from contracts.recipes import Linter, Recipe, StoredRecipe
from contracts.run import Repository
from stations.recipes import canary
from stations.recipes.description import describe
from stations.recipes.diagnosis import obstacle, tally_of, why_no_test_ran
from stations.support.checks.runner import CheckOutcome, try_check

LOG_END_CHARS = 2500
_UNNOTICED = "Its checks give the same result when the code is broken, so they do not test the checkout."


@dataclass(frozen=True)
class Trial:
    candidate: Recipe
    recipe: Recipe  # the candidate, with the linters that passed
    outcomes: Sequence[CheckOutcome] = ()  # of the candidate's own checks
    linter_outcomes: Sequence[CheckOutcome] = ()
    unusable_linters: Sequence[str] = ()
    refused: Sequence[str] = ()
    gaps: Sequence[str] = ()
    problem: str | None = None  # why it cannot be adopted
    failure: EnvironmentFailure | None = None  # what stopped it before its checks
    is_blind: bool = False  # its checks did not notice that the code was broken

    @property
    def source(self) -> str:
        return (
            " with ".join(
                dict.fromkeys(
                    self.candidate.sources[part] for part in ("setup", "checks") if part in self.candidate.sources
                )
            )
            or "the settings"
        )

    @property
    def description(self) -> str:
        return "\n".join(f"{part}: {text}" for part, text in describe(self.candidate).items())

    @property
    def tally(self) -> Tally | None:
        return tally_of(self.outcomes)

    @property
    def passed(self) -> bool:
        return self.problem is None and all(outcome.passed for outcome in self.outcomes)

    @property
    def is_sound(self) -> bool:
        """Whether it ran tests, and any failure is the tests' own. No other recipe need be tried then."""
        if self.problem or self.is_blind:
            return False
        failed = [each for each in self.outcomes if not each.passed]
        return all(
            not obstacle(each) and (self.candidate.has_given_checks or (each.tally and each.tally.failed))
            for each in failed
        )

    def would_stop(self, other: Recipe) -> bool:
        """Whether the other recipe differs only in its checks, which this one never reached."""
        parts = ("toolchain", "setup", "services", "env")
        return bool(self.failure) and all(getattr(other, part) == getattr(self.candidate, part) for part in parts)

    @property
    def merit(self) -> tuple[bool, bool, int, bool]:
        return not self.is_blind, self.is_sound and self.passed, self.tally.passed if self.tally else 0, self.is_sound

    @property
    def log(self) -> str:
        if self.failure:
            return self.failure.log
        shown = [each for each in self.outcomes if not each.passed] or self.outcomes
        return "\n\n".join(outcome.exit.explained() for outcome in shown)

    @property
    def log_end(self) -> str:
        return self.log.strip()[-LOG_END_CHARS:]


@dataclass(frozen=True)
class Trials:
    repository: Repository
    linters: Sequence[Linter]
    workbenches: Workbenches
    announce: Announce

    async def run_stored(self, stored: StoredRecipe) -> Trial:
        usable = [each for each in self.linters if each.check.name not in stored.unusable_linters]
        trial = await replace(self, linters=usable).run(stored.recipe, is_proven=True)
        return replace(trial, unusable_linters=[*stored.unusable_linters, *trial.unusable_linters])

    async def run(self, candidate: Recipe, *, is_proven: bool = False) -> Trial:
        """A proven recipe has passed the canary on an earlier commit."""
        trial = await self._try_checks(candidate)
        is_operators = candidate.sources.get("toolchain") == "the settings"
        if isinstance(trial.failure, ToolchainUnavailable) and candidate.origin != "agent" and not is_operators:
            await self.announce(f"{trial.problem} Trying with what this machine has")
            second = await replace(self, linters=[each.but(toolchain={}) for each in self.linters])._try_checks(
                candidate.but(toolchain={})
            )
            trial = trial if second.problem else second
        has_a_result_to_lose = trial.passed or (trial.tally and trial.tally.passed)
        if trial.problem or is_proven or candidate.has_given_checks or not has_a_result_to_lose:
            return trial
        return await self._with_canary(trial)

    async def _try_checks(self, candidate: Recipe) -> Trial:
        recipe = _with_setup_of(candidate, self.linters)
        async with self.workbenches.open(self.repository, None, recipe, self.announce) as bench:
            trial = Trial(candidate, recipe, gaps=bench.workspace.gaps)
            try:
                await bench.prepare()
            except EnvironmentFailure as failure:
                return replace(trial, problem=failure.summary, failure=failure)
            edited = list(bench.setup_report.edited)
            outcomes = []
            for check in candidate.checks:
                outcomes.append(await try_check(bench, check, self.announce))
                edited += await _take_edits(bench)
            problem = why_no_test_ran(outcomes, are_given=candidate.has_given_checks)
            if candidate.origin == "agent" and edited:
                problem = f"It edits tracked files: {', '.join(list(dict.fromkeys(edited))[:10])}."
            trial = replace(trial, outcomes=outcomes, refused=list(bench.refused), problem=problem)
            is_promising = trial.is_sound or (not problem and trial.tally and trial.tally.passed)
            return await self._with_linters(trial, bench) if is_promising else trial

    async def _with_linters(self, trial: Trial, bench: Workbench) -> Trial:
        recipe = trial.recipe
        outcomes = []
        sources = []
        unusable = []
        for linter in self.linters:
            if any(linter.check.name == check.name for check in recipe.checks):
                continue
            outcome = await try_check(bench, linter.check, self.announce)
            if await _take_edits(bench) or not outcome.passed:
                cause = obstacle(outcome)
                if cause:
                    unusable.append(linter.check.name)
                await self.announce(f"Left out {linter.check.name}: {cause or 'it does not pass on the base commit'}")
                continue
            outcomes.append(outcome)
            sources.append(linter.source)
            recipe = recipe.but(checks=[*recipe.checks, linter.check], fix=[*recipe.fix, *filter(None, [linter.fix])])
        if sources:
            recipe = recipe.but(sources={**recipe.sources, "linters": ", ".join(dict.fromkeys(sources))})
        return replace(trial, recipe=recipe, linter_outcomes=outcomes, unusable_linters=unusable)

    async def _with_canary(self, trial: Trial) -> Trial:
        """Tests that were counted have run, so they are only preferred less. The agent's word counts for nothing."""
        is_by_agent = trial.candidate.origin == "agent"
        is_counted = trial.tally is not None
        await self.announce("Making sure that the checks notice broken code")
        async with self.workbenches.open(
            self.repository, None, trial.recipe, canary.say_nothing, committed=False
        ) as bench:
            if not await canary.goes_unnoticed(bench, trial.outcomes, spare_tests=is_counted or is_by_agent):
                return trial
        return replace(trial, is_blind=True, problem=None if is_counted and not is_by_agent else _UNNOTICED)


def stopped_in_setup(trial: Trial) -> bool:
    return isinstance(trial.failure, SetupFailure)


def _with_setup_of(candidate: Recipe, linters: Sequence[Linter]) -> Recipe:
    """The linters are installed before it is known which pass, so that setup runs only once."""
    setup = list(candidate.setup)
    toolchain = dict(candidate.toolchain)
    for linter in linters:
        toolchain = {**linter.toolchain, **toolchain}
        for step in linter.setup:
            if all((step.argv, step.cwd) != (each.argv, each.cwd) for each in setup):
                setup.append(step)
    return candidate.but(setup=setup, toolchain=toolchain)


async def _take_edits(bench: Workbench) -> list[str]:
    edited = await bench.workspace.edited()
    await bench.workspace.undo_edits()
    return edited
