"""Which refused calls a run sleeps on and makes again, and when it gives up and leaves them to `resume`."""

from msgspec import Struct

from orchestrator.core.events import NoReply

# The patience of a run under `--wait`. JSON has no infinity.
ANY_OUTAGE = 1e9
# How often `--wait` asks again about a usage limit that names no reset, or one that has passed.
_BLIND_WAIT = 900.0
# The rest between two rounds of tries is a tenth of the outage so far, within these bounds.
_LEAST_REST, _MOST_REST = 10.0, 300.0
_MOST_BILLED_ROUNDS = 2
# Each try has a timeout of its own, so nothing else would end a conversation that goes on for ever.
_MOST_ADVANCING_ROUNDS = 50


class _Trouble(Struct):
    since: float
    billed_rounds: int = 0
    advancing_rounds: int = 0


class Waits:
    """An outage is waited out for `outlast` seconds, and a usage limit only if `for_resets`."""

    def __init__(self, outlast: float, for_resets: bool) -> None:
        self._outlast = outlast
        self._for_resets = for_resets
        # The tasks whose latest call used up its tries.
        self.troubled: dict[str, _Trouble] = {}

    def decide(self, refusal: NoReply, down_since: float, now: float) -> NoReply:
        """Set `waits` and `resets_at`. The account has answered no call of any task since `down_since`."""
        refusal.waits = False
        if refusal.cause == "quota" and self._for_resets:
            refusal.waits = True
            if (refusal.resets_at or 0) <= now:
                refusal.resets_at = now + _BLIND_WAIT
        elif refusal.cause == "transient":
            self._decide_outage(refusal, down_since, now)
        return refusal

    def _decide_outage(self, refusal: NoReply, down_since: float, now: float) -> None:
        trouble = self.troubled.setdefault(refusal.task, _Trouble(now))
        # A call that is billed for failing, round after round, is no outage. Under `--wait` only a known bill counts.
        billed = refusal.cost_usd or (refusal.lost_tries and self._outlast < ANY_OUTAGE)
        trouble.billed_rounds = trouble.billed_rounds + 1 if billed and not refusal.advanced else 0
        if refusal.advanced:
            trouble.since, trouble.advancing_rounds = now, trouble.advancing_rounds + 1
        lasted = now - min(trouble.since, down_since)
        is_futile = trouble.billed_rounds >= _MOST_BILLED_ROUNDS or trouble.advancing_rounds >= _MOST_ADVANCING_ROUNDS
        refusal.waits = lasted < self._outlast and not is_futile
        if not refusal.waits:
            refusal.resets_at = None
        elif (refusal.resets_at or 0) <= now:
            refusal.resets_at = now + min(max(lasted / 10, _LEAST_REST), _MOST_REST)
