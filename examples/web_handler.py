"""A web handler that sorts tickets, with one budget and one concurrency limit over all its requests.

ANTHROPIC_API_KEY=... python examples/web_handler.py 8000
curl -d 'My card was charged twice.' localhost:8000/tickets
"""

import os
import sys
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from typing import Literal

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from orchestrator import Orchestrator

MOST_BYTES = 20_000


@dataclass
class Ticket:
    queue: Literal["billing", "support"]
    quote: str


async def quotes_the_ticket(ticket: Ticket, text: str) -> bool | str:
    return (ticket.quote.strip() != "" and ticket.quote in text) or "`quote` must be copied from the ticket."


@asynccontextmanager
async def lifespan(app: Starlette):
    budget_usd = float(os.environ.get("BUDGET_USD", 5))
    async with Orchestrator("anthropic", config={}, concurrency=8, budget_usd=budget_usd) as orchestrator:
        yield {"orchestrator": orchestrator}


async def sort_ticket(request: Request) -> JSONResponse:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MOST_BYTES:
            return JSONResponse({"error": "The ticket is too long."}, 413)
    text = body.decode(errors="replace")
    result = await request.state.orchestrator.ask(
        f"Name this ticket's queue, and quote the words that show it:\n\n{text}",
        item=text,
        output=Ticket,
        checks=[quotes_the_ticket],
        ladder=["haiku", "sonnet"],
        max_tokens=300,
        deadline=60,
    )
    if result.value:
        return JSONResponse(asdict(result.value))
    # A task pauses when the budget is spent or the provider is down. The orchestrator's log has the reason.
    return JSONResponse({"error": "The ticket was not sorted."}, 502 if result.ended else 503)


app = Starlette(routes=[Route("/tickets", sort_ticket, methods=["POST"])], lifespan=lifespan)

if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]) if sys.argv[1:] else 8000)
