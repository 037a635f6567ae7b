"""A project's journal as input to `report` and `tune`. Only `learn` loads numpy."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from orchestrator.auto.learning import AutoRecord, read_record
from orchestrator.auto.load import load_auto
from orchestrator.auto.tuning import Proposal, propose
from orchestrator.journal.store import Journal
from orchestrator.project.catalog import load_catalog
from orchestrator.project.gsd_config import load_config
from orchestrator.project.prices import Prices
from orchestrator.project.resolve import resolve_agent
from orchestrator.project.root import Project
from orchestrator.results.ledger import Ledger
from orchestrator.tuning.report import Report, report
from orchestrator.tuning.repricing import price_unknown_calls

if TYPE_CHECKING:
    from orchestrator.tuning.replay import CheckErrors
    from orchestrator.tuning.starts import Advice


def read_ledger(project: Project, run: str | None) -> Ledger:
    if run is None and not project.journal_path.exists():
        return Ledger()
    with Journal(project.journal_path) as journal:
        return ledger_of(journal, run)


def ledger_of(journal: Journal, run: str | None) -> Ledger:
    """Of one run, or of them all."""
    ledger = Ledger()
    for name in [summary.run for summary in reversed(journal.runs())] if run is None else [journal.find(run)]:
        ledger.add_run((event for _, event in journal.events(name)), journal.is_live(name))
    return ledger


def report_of(project: Project, run: str | None) -> Report:
    """Of one run of the project, or of them all."""
    ledger, price = read_ledger(project, run), Prices(project.settings.prices).cost
    repriced = price_unknown_calls(ledger, price)
    return replace(report(ledger, price, read_auto(project, run)), repriced_calls=repriced)


def read_auto(project: Project, run: str | None) -> AutoRecord | None:
    """None where nothing was judged or rated."""
    if not project.journal_path.exists():
        return None
    with Journal(project.journal_path) as journal:
        record = read_record(journal, run and journal.find(run))
    return record if record.decisions or record.ratings else None


def learn(project: Project, tolerance: float = 1.0, errors: "CheckErrors | None" = None) -> list["Advice"]:
    """Where each agent should start. Empty when no task has finished on a ladder at a known cost."""
    from orchestrator.tuning.replay import PERFECT
    from orchestrator.tuning.starts import advise

    # With routing off in the config, the runs that climbed did so under --escalate.
    escalate = not load_config(project).enabled
    ledger, price = read_ledger(project, None), Prices(project.settings.prices).cost
    price_unknown_calls(ledger, price)
    return advise(
        ledger,
        price,
        lambda agent: resolve_agent(project, agent, escalate)[1],
        tolerance,
        errors or PERFECT,
    )


def learn_auto(project: Project) -> list[Proposal] | None:
    """Changes to AUTO's starts. None where it has never been used."""
    record = read_auto(project, None)
    return propose(record, load_auto(project), load_catalog(project.settings)) if record else None
