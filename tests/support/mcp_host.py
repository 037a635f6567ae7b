"""The MCP SDK's own client as the host of the real `orchestrate mcp`."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client, StdioServerParameters

from tests.support.programs import ORCHESTRATE, environment

MINE = ("--backend", "mine")
GREET = """
backend: mine
inputs: {greeting: Hello}
tasks:
  greet: {prompt: "{{ inputs.greeting }} {{ inputs.who }}"}
"""


class Host:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, progress=None, **arguments):
        result = await self.client.call_tool(tool, arguments, progress_callback=progress)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text


@asynccontextmanager
async def hosting(*args, env=None, cwd=".", mode="auto"):
    server = StdioServerParameters(
        command=ORCHESTRATE, args=["mcp", *args], env=environment(**(env or {})), cwd=Path(cwd).absolute()
    )
    async with Client(server, mode=mode) as client:
        yield Host(client)
