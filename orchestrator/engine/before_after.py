"""A command check of a task in a worktree: making the runs that `core/comparison.py` needs, and no others."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import anyio
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.checks import CheckInput, command, files, label
from orchestrator.checks.feedback import rejection
from orchestrator.checks.rewritten import doubt_about, rewritten, stopped_failing
from orchestrator.checks.runners import TestReport, tests_on_old_code
from orchestrator.core.comparison import Question, Results, Rows, compare, differing, evidence_of
from orchestrator.core.errors import CallError
from orchestrator.core.evidence import Compared, Evidence, Group, combined, group_of
from orchestrator.core.findings import Edits, Finding, clip, one_line
from orchestrator.core.renames import Changes, Texts
from orchestrator.core.secrets import secrets_in_use
from orchestrator.core.steps import Merge
from orchestrator.core.tasks import Check
from orchestrator.engine.check_runs import CheckRuns, Ran
from orchestrator.engine.loosened import doubt_about_loosening
from orchestrator.engine.model_call import timeout_of
from orchestrator.git.command import Git
from orchestrator.git.protocol import Merged, WorkDir


class BeforeAfter(Struct, frozen=True):
    """`place` holds `work.commit`. `accepted` has the digests of the old failures that a person has accepted."""

    runs: CheckRuns
    work: Edits
    place: WorkDir
    reply: str
    accepted: str = ""
    merged: bool = False

    async def check(self, index: int) -> Compared:
        """If only old failures remain, later commands run too, since they may give evidence or a new failure."""
        found = [await self._compare(index)]
        for later in self._commands(index + 1, len(self.runs.task.checks)) if _only_old(found[0]) else ():
            try:
                found.append(await self._compare(later))
            # It may depend on the one that failed.
            except CallError:
                break
            if found[-1].verdict != "PASS" and not _only_old(found[-1]):
                return _as_one(found[::-1]) if found[-1].verdict == "FLAG" else found[0]
        return _as_one(found)

    async def check_all(self) -> Compared:
        found: list[Compared] = []
        for index in self._commands(0, len(self.runs.task.checks)):
            found.append(await self._compare(index))
            if found[-1].verdict != "PASS":
                return _as_one(found[::-1])
        return _as_one(found)

    def _commands(self, start: int, end: int) -> list[int]:
        return [index for index in range(start, end) if self.runs.task.checks[index].command]

    async def _compare(self, index: int) -> Compared:
        task, work = self.runs.task, self.work
        name = label(task.checks[index], secrets_in_use().redact)
        unchanged = work.commit == work.base
        base: Mapping[int, Results] = {}
        note = ""
        try:
            base = {} if unchanged else await self.runs.on_base(work.base)
        except CallError as error:
            note = _unprepared(error)
        ran = await self.runs.run(index, self.place, self.reply)
        if ran.error:
            raise ran.error
        if ran.report is None:
            late = timeout_of(task, task.checks[index].timeout or task.timeout)
            return Compared(late.verdict, f"{name} {late.reason}", late.details)

        before = base.get(index, ran.results)
        needs_texts = ran.results.tests or ran.results != before or command.may_run_tools(task.checks[index])
        changes = await self._changes() if base and needs_texts else {}
        question = Question(
            name, before, ran.results, Texts(changes), False, (), task.removable_tests, task.ignore_failures
        )
        rows = compare(question, None)
        if _is_doubtful(rows, question, ran):
            ran, flaky = await self._again(index, ran, question)
            question = replace(question, before=base.get(index, ran.results), after=ran.results, flaky=flaky)
            rows = compare(question, None)
        assert ran.report is not None
        doubt = ""
        # A command may also be let pass with the failing tests that it is allowed.
        may_pass = ran.results.passed or (ran.results.tests and (not rows["still_failing"] or task.checks[index].since))
        if may_pass and not (rows["broken"] or rows["lost"] or self._has_checker):
            doubt = await doubt_about_loosening(self.runs, index, work, self.place, self.reply, question, changes)
        if rows["broken"] or rows["lost"]:
            # The work is rejected either way, so nothing is run to find out whether these are evidence.
            rows["fixed"], rows["added"] = [], []
        elif (rows["fixed"] or rows["added"]) and (ran.results.tests or not doubt):
            overlay = self._tests_of(index, changes, ran.report)
            try:
                old = await self._on_old_code(index, overlay, base, ran.results)
            except CallError as error:
                old, overlay, note = ran.results, {}, _unprepared(error)
            rows = compare(replace(question, changes_tests=bool(overlay)), old)
            if rows["weakened"] and ran.results.tests:
                # The failure on the base may have been chance.
                with suppress(CallError):
                    by_chance = differing(name, before, await self._on_old_code(index, {}, base, ran.results))
                    rows = compare(replace(question, changes_tests=True, flaky={*question.flaky, *by_chance}), old)
            if overlay and not (doubt or self._has_checker):
                doubt = await self._doubt(index, question, rows, changes, ran.report)
        if doubt and name in rows["fixed"]:
            rows["fixed"].remove(name)
            rows["weakened"].append(name)
        if ran.results.passed and ran.results.tests and not unchanged:
            # The commit is likely to be the base of the next task or merge.
            self.runs.kept.keep(self.runs.key(work.commit, index), ran.results)
        if rows["still_failing"] and (since := task.checks[index].since):
            old_failures = await self._failing_on(since, index, ran.results)
            rows["ignored"] += (test for test in rows["still_failing"] if test in old_failures)
            rows["still_failing"] = [test for test in rows["still_failing"] if test not in old_failures]
        known = bool(base) or unchanged
        return self._finding(index, question, rows, ran.report, note or ran.report.note, doubt, known)

    async def _failing_on(self, commit: str, index: int, now: Results) -> set[str]:
        """Empty if no test passes `now`, since the runner may then have run none."""
        if not any(result.outcome == "passed" for result in (now.tests or {}).values()):
            return set()
        key = self.runs.key(commit, index)
        if not (results := self.runs.kept.get(key)):
            try:
                results = (await self.runs.alone_on(commit, {}, index, "", ())).results
            except CallError:
                return set()
            self.runs.kept.keep(key, results)
        return {test for test, result in (results.tests or {}).items() if result.outcome == "failed"}

    @property
    def _has_checker(self) -> bool:
        """If so, it is for that agent to judge changes to the tests."""
        return any(check.kind == "agent" for check in self.runs.task.checks)

    def _tests_of(self, index: int, changes: Changes, report: TestReport) -> dict[str, bytes | None]:
        """The tests and what runs them, as the second side of `changes` has them."""
        given = self.runs.given(self.place, self.reply)
        return tests_on_old_code(changes, report) | command.own_scripts(self.runs.task.checks[index], given, changes)

    async def _doubt(self, index: int, question: Question, rows: Rows, changes: Changes, report: TestReport) -> str:
        """Whether the work fitted failing tests to itself."""
        doubt = doubt_about(question, rows["weakened"], [])
        if doubt or not ((rows["fixed"] or rows["added"]) and stopped_failing(question)):
            return doubt
        originals = self._tests_of(index, {path: (new, old) for path, (old, new) in changes.items()}, report)
        # A command that could not run without the work's new files had no earlier form.
        written = self.runs.given(self.place, self.reply).render
        line = command.shown(command.rendered_command(self.runs.task.checks[index], written))
        needs_new_files = not question.after.tests or any(path.rpartition("/")[2] in line for path in originals)
        if needs_new_files and all(text is None for text in originals.values()):
            return ""
        try:
            ran = await self.runs.alone_on(self.work.commit, originals, index, self.reply, self._commands(0, index))
        except CallError as error:
            return f"the earlier tests could not be run on the work ({error})"
        code = {path: sides for path, sides in changes.items() if path not in originals}
        return doubt_about(question, (), rewritten(question, ran.results, code))

    async def _changes(self) -> Changes:
        paths, read = [path for path, _ in self.work.files], self.runs.workspaces.read
        # Work that an earlier version stored does not list its files.
        if not paths:
            listing = ("diff-tree", "-r", "--name-only", self.work.base, self.work.commit)
            paths = await anyio.to_thread.run_sync(Git(self.place.env["ORCHESTRATOR_WORKTREE"]).paths, *listing)
        old, new = await read(self.work.base, paths), await read(self.work.commit, paths)
        return {path: (old[path], new[path]) for path in paths}

    async def _again(self, index: int, first: Ran, question: Question) -> tuple[Ran, Collection[str]]:
        """A second run, and the tests that are flaky. It has a new tree, so nothing that the first left helps it."""
        with suppress(CallError):
            second = await self.runs.alone_on(self.work.commit, {}, index, self.reply, self._commands(0, index))
            if second.report:
                flaky = differing(question.name, first.results, second.results)
                # A run beside another check says nothing against a test that passes alone.
                return second, flaky - _passing(question.name, second.results) if first.shared else flaky
        return first, ()

    async def _on_old_code(
        self, index: int, overlay: Mapping[str, bytes | None], base: Mapping[int, Results], after: Results
    ) -> Results:
        """Run even where no test changed, since the failure on the base may have been chance, or the missing reply."""
        key = (self.runs.key(self.work.base, index), "again") if not overlay and after.tests else None
        if key and (known := self.runs.kept.get(key)):
            return known
        earlier = [other for other in self._commands(0, index) if base[other].passed]
        results = (await self.runs.alone_on(self.work.base, overlay, index, self.reply, earlier)).results
        if key:
            self.runs.kept.keep(key, results)
        return results

    def _finding(
        self, index: int, question: Question, rows: Rows, report: TestReport, note: str, doubt: str, known: bool
    ) -> Compared:
        check = self.runs.task.checks[index]
        # A command that passed with these failures before, as with `|| true`, is not asked to mend them.
        tolerated = question.before.passed and question.after.passed
        if (
            rows["still_failing"]
            and self.accepted
            and (self.merged or evidence_of(rows).failures_digest in self.accepted)
        ):
            tolerated, doubt = True, f"a person accepted that these still fail: {group_of(rows['still_failing'])}"
        if tolerated:
            rows["ignored"] += rows.pop("still_failing", ())
        if not question.after.passed and not doubt and command.goes_on_after_a_pass(check):
            doubt = f"`{question.name}` may have stopped at the failures that were let pass"
        if not known:
            rows["broken"] += rows.pop("still_failing", ())
        evidence = evidence_of(rows, one_line(secrets_in_use().redact(note)), doubt)
        if not (evidence.broken or evidence.lost or evidence.still_failing):
            return Compared("PASS", evidence=evidence, log=report.log)
        found = rejection(question.name, rows, report, command.finding_of(check, report))
        return Compared("FLAG", found.reason, found.details, replace(evidence, doubt=""), report.log)


async def merge(runs: CheckRuns, step: Merge) -> Finding:
    """If the branch has moved, the commands run again, and the branch as it stands is what they are compared with."""
    rechecked = Compared("PASS")

    async def recheck(place: WorkDir) -> Finding:
        nonlocal rechecked
        commit, tip = (await anyio.to_thread.run_sync(Git(place.cwd), "rev-parse", "HEAD", "HEAD^")).split()
        work = replace(step.work, base=tip, commit=commit)
        rechecked = await BeforeAfter(runs, work, place, step.output, step.accepted, merged=True).check_all()
        return replace(rechecked, reason=rechecked.reason and f"on the merged tree: {rechecked.reason}")

    finding = await runs.workspaces.merge(runs.task, runs.env, step.work, recheck)
    if not isinstance(finding, Merged):
        return finding
    return replace(rechecked, branch=finding.branch or None, commit=finding.commit or None)


async def files_evidence(check: Check, given: CheckInput, work: Edits) -> Compared:
    """A `files` check that has passed counts as one test, which the work fixed if it made one of the files."""
    added = {Path(given.env["ORCHESTRATOR_WORKTREE"], path) for path, change in work.files if change == "added"}
    if added and await files.made_by(check, given, added):
        return Compared("PASS", evidence=Evidence(fixed=group_of([label(check)])))
    return Compared("PASS", evidence=Evidence(kept=Group(1)))


def _is_doubtful(rows: Rows, question: Question, ran: Ran) -> bool:
    """Whether a failure may not be the work's: the test passed on the base, or another check was running."""
    passed_before = _passing(question.name, question.before) if rows["broken"] else set()
    return not passed_before.isdisjoint(rows["broken"]) or (
        ran.shared and bool(rows["broken"] or rows["still_failing"])
    )


def _passing(name: str, results: Results) -> set[str]:
    tests = {test for test, result in (results.tests or {}).items() if result.outcome == "passed"}
    return tests | {name} if results.own_outcome != "failed" else tests


def _only_old(found: Compared) -> bool:
    return (found.evidence or Evidence()).only_old_failures


def _unprepared(error: CallError) -> str:
    return f"the old code could not be tested ({error})"


def _as_one(found: list[Compared]) -> Compared:
    """Several checks' results, with the verdict of the first."""
    details = [each.details for each in found if each.details]
    # Each keeps its beginning, where its failing tests are.
    text = details[0] if len(details) == 1 else "\n\n".join(clip(each, 7800 // len(details)) for each in details)
    log = "\n\n".join(each.log for each in found if each.log)
    return replace(found[0], details=text, evidence=combined(each.evidence for each in found), log=log)
