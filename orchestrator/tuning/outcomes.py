"""A table of recorded outcomes: whether each model passed each task, and what that attempt cost."""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from orchestrator.core.errors import InputError, did_you_mean
from orchestrator.workflow.csv_rows import read_table
from orchestrator.workflow.documents import read_lines

Floats = NDArray[np.float64]

COLUMNS = ("task", "model", "passed", "cost_usd")
# What the task's checks said of a reply, how sure the model was, and the file that the trials came from.
OPTIONAL = ("accepted", "confidence", "workflow")
MAX_LINES = 5_000_000
MAX_COST = 1e9

_PASSED = dict.fromkeys(("true", "t", "yes", "y", "pass", "passed", "wahr", "vrai", "verdadero"), True)
_PASSED |= dict.fromkeys(("false", "f", "no", "n", "fail", "failed", "falsch", "faux", "falso"), False)
_ZERO_OR_ONE = re.compile(r"([01])(?:[.,]0*)?")
_NO_CONFIDENCE = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")
_CURRENCY = re.compile(r"US\$|USD|[$€£\s]", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[^{mark}]\d*)?") for mark in ",."}


class Outcomes(Struct, frozen=True):
    """Each array has a row for each task and a column for each of `models`. `passed` and `accepted` are 0 or 1."""

    models: tuple[str, ...]
    passed: Floats
    cost: Floats
    # The tasks' names, in a table that was read from a file.
    tasks: tuple[str, ...] = ()
    # Where this is known, `passed` means right, and this alone says whether the task's checks let a reply stand.
    accepted: Floats | None = None
    # NaN where a reply had none.
    confidence: Floats | None = None
    workflow: str | None = None

    def __len__(self) -> int:
        return len(self.passed)

    def of_tasks(self, rows: NDArray[np.intp]) -> "Outcomes":
        accepted, confidence = (None if cells is None else cells[rows] for cells in (self.accepted, self.confidence))
        return Outcomes(self.models, self.passed[rows], self.cost[rows], (), accepted, confidence)

    @property
    def has_verdicts(self) -> bool:
        """Whether the table says what stops a task. With confidences alone, nothing but a threshold rejects a reply."""
        return self.accepted is not None or self.confidence is not None

    @property
    def delivered(self) -> Floats:
        """Whether a task that ends on this model has the right output. One whose last reply is rejected has none."""
        return self.passed if self.accepted is None else self.passed * self.accepted


def model_of(label: str) -> str:
    """A table tells one model's rungs apart by their effort or back end, after a space."""
    return label.partition(" ")[0]


def read_outcomes(path: str | os.PathLike[str], only: Sequence[str] = ()) -> Outcomes:
    """The table in a CSV file, or the part of it about the models in `only`. The order of its rows plays no part."""
    _refuse_long(path)
    lines: dict[tuple[str, str], int] = {}
    passed: list[bool] = []
    amounts: list[str] = []
    accepted: list[bool] = []
    confidences: list[float] = []
    workflows: set[str] = set()
    others: set[str] = set()
    for line, row in read_table(path, COLUMNS, OPTIONAL):
        # An apostrophe keeps a spreadsheet from running a name such as @cf/model.
        task, model = row["task"], row["model"].removeprefix("'")
        if only and model and model not in only:
            others.add(model)
            continue
        if not (task and model and row["passed"] and row["cost_usd"]):
            empty = next(column for column in COLUMNS if not row[column])
            raise InputError(f"{path}:{line}: '{empty}' is missing: the cell is empty. Fill it in, or remove the task.")
        if (first := lines.setdefault((task, model), line)) != line:
            raise InputError(
                f"{path}:{line}: task '{task}' on model '{model}' is repeated: line {first} has it too. "
                "Remove the duplicate row, or give each trial its own task name."
            )
        passed.append(_yes_or_no(row, "passed", path, line))
        if "accepted" in row:
            accepted.append(_yes_or_no(row, "accepted", path, line))
        if "confidence" in row:
            confidences.append(_confidence(row["confidence"], path, line))
        if row.get("workflow"):
            workflows.add(row["workflow"].removeprefix("'"))
        amounts.append(row["cost_usd"])

    tasks, models = ({name: at for at, name in enumerate(sorted({key[side] for key in lines}))} for side in (0, 1))
    if not lines and not others:
        raise InputError(f"{path} has no rows. It needs one for each task and model.")
    if unknown := [model for model in only if model not in models]:
        known = sorted(others.union(models))
        hint = did_you_mean(unknown[0], known) or f" Its models are {', '.join(known)[:500]}."
        raise InputError(f"{path} has no model '{unknown[0]}'.{hint}")
    if absent := len(tasks) * len(models) - len(lines):
        task, model = next((task, model) for task in tasks for model in models if (task, model) not in lines)
        raise InputError(
            f"{path}: the row for task '{task}' on model '{model}' is missing ({absent:,} missing in all). "
            "Every model needs a row for every task: add the rows, or remove that task or that model."
            f"{_misspelt(lines)}"
        )
    order = np.argsort([tasks[task] * len(models) + models[model] for task, model in lines])

    def grid(cells: Sequence[float]) -> Floats:
        return np.array(cells, float)[order].reshape(len(tasks), -1)

    return Outcomes(
        tuple(models),
        grid(passed),
        grid(_costs(amounts, list(lines.values()), path)),
        tuple(tasks),
        grid(accepted) if accepted else None,
        None if np.isnan(confidences).all() else grid(confidences),
        workflows.pop() if len(workflows) == 1 else None,
    )


def _refuse_long(path: str | os.PathLike[str]) -> None:
    """Counting lines is far quicker than reading rows. A pipe, which can be read only once, is not counted."""
    if os.path.isfile(path) and any(islice(read_lines(path), MAX_LINES, None)):  # noqa: PTH113
        raise InputError(f"{path} has more than {MAX_LINES:,} lines. A sample of its tasks will do.")


def _misspelt(lines: dict[tuple[str, str], int]) -> str:
    """A sentence about the model with the fewest rows, if its name looks like a slip for another's."""
    rows = Counter(model for _, model in lines)
    rare = min(rows, key=rows.__getitem__)
    hint = did_you_mean(rare, (model for model in rows if rows[model] >= 2 * rows[rare]))
    line = next(line for (_, model), line in lines.items() if model == rare)
    return hint and f" Line {line} has the model '{rare}'.{hint}"


def _yes_or_no(row: dict[str, str], column: str, path: object, line: int) -> bool:
    cell = row[column]
    if number := _ZERO_OR_ONE.fullmatch(cell):
        return number[1] == "1"
    if (word := _PASSED.get(cell.lower())) is None:
        raise InputError(f"{path}:{line}: '{column}' is '{cell[:40]}'. Write 1 or 0, true or false, or yes or no.")
    return word


def _confidence(cell: str, path: object, line: int) -> float:
    """No number from 0 to 1 has thousands, so a comma can only mark decimals."""
    if cell.lower() in _NO_CONFIDENCE:
        return math.nan
    text = cell.replace(",", ".")
    with suppress(ArithmeticError):
        if 0 <= (number := float(Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1))) <= 1:
            return number
    raise InputError(
        f"{path}:{line}: 'confidence' is '{cell[:40]}'. Write a number from 0 to 1, or leave the cell empty."
    )


def _costs(cells: list[str], lines: list[int], path: object) -> list[float]:
    """The column as numbers. One cell such as 0,25 shows that the whole column has decimal commas."""
    amounts = [_CURRENCY.sub("", cell) for cell in cells]
    commas = any(text.rfind(",") > text.rfind(".") and not _GROUPED[","].fullmatch(text) for text in amounts)
    decimal, grouping = ",." if commas else ".,"
    settled = any(decimal in text for text in amounts)
    costs = []
    for text, cell, line in zip(amounts, cells, lines, strict=True):
        if grouping in text and not (settled and _GROUPED[grouping].fullmatch(text)):
            raise InputError(
                f"{path}:{line}: 'cost_usd' is '{cell[:40]}', and the column leaves it ambiguous whether "
                f"'{grouping}' marks decimals or thousands. Write every cost like 1234.56."
            )
        try:
            cost = float(text.replace(grouping, "").replace(decimal, "."))
        except ValueError:
            cost = math.nan
        if not 0 <= cost <= MAX_COST:
            raise InputError(
                f"{path}:{line}: 'cost_usd' is '{cell[:40]}'. Write what the attempt cost in dollars, "
                f"as a number that is not negative and at most {MAX_COST:,.0f}."
            )
        costs.append(cost)
    return costs
