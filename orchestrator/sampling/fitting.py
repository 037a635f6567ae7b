"""Choosing rungs and gates from items that every rung has answered. The guarantee does not rest on any of this."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from math import inf, log

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.samples import Gate
from orchestrator.sampling.logistic import Logistic
from orchestrator.sampling.scores import Answers, can_be_kept, features

# A small sample cannot overturn what is nearly always so: that confidence and agreement make a difference less likely.
_OWN_PRIOR, _LOWER_PRIOR = (0.0, -2.0), (-0.7, -0.3)
_OWN_SPREAD, _LOWER_SPREAD = (3.0, 1.2), (0.6, 0.5)
_HANDICAPS = (0.0, 0.5, 1.0, 2.0)


class Cascade(Struct, frozen=True):
    """Gates, with an item's mean cost at each rate of differences that some threshold gives. The last rung costs 1."""

    gates: tuple[Gate, ...]
    rates: list[float]
    costs: list[float]

    def cost_at(self, rate: float) -> float:
        rates, costs, above = self.rates, self.costs, bisect_right(self.rates, rate)
        if above == len(rates):
            return costs[-1]
        part = (rate - rates[above - 1]) / (rates[above] - rates[above - 1])
        return costs[above - 1] + part * (costs[above] - costs[above - 1])


class Fitter:
    """`costs` has each rung's as a share of the last's. `hope` lowers each risk by that many standard errors."""

    def __init__(self, rows: Sequence[Answers], costs: Sequence[float], is_repeated: bool, hope: float = 0.0) -> None:
        self._rows, self._costs, self._is_repeated, self._hope = rows, costs, is_repeated, hope
        top = len(costs) - 1
        self._differs = [[rung not in row[top].same_as for row in rows] for rung in range(top)]
        self._fitted: dict[tuple[int, ...], tuple[Gate, dict[int, tuple[float, float]]]] = {}

    def best(self, rungs: tuple[int, ...], rate: float) -> Cascade:
        """The cheapest cascade at this rate of differences, found by leaving out one rung at a time."""
        best = self._balanced(rungs, rate)
        while len(rungs) > 1:
            fewer = (self._balanced(tuple(rung for rung in rungs if rung != out), rate) for out in rungs)
            cascade = min(fewer, key=lambda each: each.cost_at(rate))
            best = min(cascade, best, key=lambda each: each.cost_at(rate))
            rungs = tuple(gate.rung for gate in cascade.gates)
        return best

    def _balanced(self, rungs: tuple[int, ...], rate: float) -> Cascade:
        handicaps = [0.0] * len(rungs)
        best = self._cascade(rungs, handicaps)
        for place in reversed(range(len(rungs) - 1)):
            tried = (self._cascade(rungs, [*handicaps[:place], h, *handicaps[place + 1 :]]) for h in _HANDICAPS[1:])
            best = min(best, *tried, key=lambda each: each.cost_at(rate))
            handicaps = [gate.handicap for gate in best.gates]
        return best

    def _cascade(self, rungs: tuple[int, ...], handicaps: Sequence[float]) -> Cascade:
        fitted = [self._fit(rungs[: place + 1]) for place in range(len(rungs))]
        spent, count = list(accumulate(self._costs[rung] for rung in rungs)), len(self._rows)
        # What happens to the cost and to the differences as a loosening threshold passes each score.
        changes: dict[float, list[float]] = defaultdict(lambda: [0.0, 0.0])
        # An item ends at a gate for the thresholds between its score there and its lowest score before.
        lowest = [inf] * count
        for (_, keepable), handicap, cost in zip(fitted, handicaps, spent, strict=True):
            saved = (spent[-1] + 1 - cost) / count
            for place, (score, rate) in keepable.items():
                if (score := score + handicap) < lowest[place]:
                    begins, ends, rate = changes[score], changes[lowest[place]], rate / count
                    begins[:] = begins[0] - saved, begins[1] + rate
                    ends[:] = ends[0] + saved, ends[1] - rate
                    lowest[place] = score
        steps = [changes[score] for score in sorted(changes) if score < inf]
        rates = accumulate(accumulate((rate for _, rate in steps), initial=0.0), max)
        gates = tuple(replace(gate, handicap=h) for (gate, _), h in zip(fitted, handicaps, strict=True))
        return Cascade(gates, list(rates), list(accumulate((cost for cost, _ in steps), initial=spent[-1] + 1)))

    def _fit(self, rungs: tuple[int, ...]) -> tuple[Gate, dict[int, tuple[float, float]]]:
        """The last rung's gate. For each row whose answer it could keep, the score and the expected difference."""
        if rungs not in self._fitted:
            rung, rows, lower = rungs[-1], self._rows, len(rungs) - 1
            gates = [*(self._fit(rungs[:count])[0] for count in range(1, len(rungs))), self._unweighted(rung)]
            known = [place for place, row in enumerate(rows) if can_be_kept(gates, row, self._is_repeated)]
            values, differs = [features(gates, rows[place]) for place in known], self._differs[rung]
            prior, spread = _OWN_PRIOR + _LOWER_PRIOR * lower, _OWN_SPREAD + _LOWER_SPREAD * lower
            model = Logistic(values, [differs[place] for place in known], prior, spread)
            risks = zip(known, (model.chance(each, self._hope) for each in values), strict=True)
            # The model is steady and the sample is true, so each has half a say.
            keepable = {at: (log(r), r if self._hope else (r + differs[at]) / 2) for at, r in risks if r <= 0.5}
            self._fitted[rungs] = replace(gates[-1], weights=tuple(round(w, 4) for w in model.weights)), keepable
        return self._fitted[rungs]

    def _unweighted(self, rung: int) -> Gate:
        answers = [row[rung] for row in self._rows if rung in row and row[rung].usable]
        return Gate(rung, tuple(sorted(answer.confidence for answer in answers if answer.confidence is not None)))
