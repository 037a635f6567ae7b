"""One node that returns the next, which spares it building a graph of a thousand."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic_graph import BaseNode, End, GraphBuilder, GraphRunContext

from benchmarks.contenders.work import CHEAP, agent, main


@dataclass
class Step(BaseNode[list, None, list]):
    left: int

    async def run(self, ctx: GraphRunContext[list]) -> Step | End[list]:
        ctx.state.append(await agent(len(ctx.state), CHEAP))
        return Step(self.left - 1) if self.left > 1 else End(ctx.state)


async def chain(count, path):
    builder = GraphBuilder(state_type=list, input_type=Step, output_type=list, auto_instrument=False)
    builder.add(builder.node(Step), builder.edge_from(builder.start_node).to(Step))
    return await builder.build().run(state=[], inputs=Step(count))


main(chain=chain)
