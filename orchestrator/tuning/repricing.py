"""Pricing the calls whose cost was unknown when they were made, so that a price which is set later counts."""

from orchestrator.results.ledger import Ledger, spend_of
from orchestrator.tuning.tariffs import ListPrice


def price_unknown_calls(ledger: Ledger, price: ListPrice) -> int:
    """Returns how many it could price. A call that brought no answer may not have been billed, and stays unknown."""
    priced = 0
    for call in ledger.calls if ledger.spend.unpriced_reply else ():
        if call.cost_usd is None and call.answered:
            call.cost_usd = price(call.model, call.usage)
            priced += call.cost_usd is not None
    if priced:
        ledger.spend = spend_of(ledger.calls)
    return priced
