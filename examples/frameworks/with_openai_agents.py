"""Two agents of the OpenAI Agents SDK, of which the first hands over to the second. No line is for Firsthand."""

import sys

import shop
from agents import Agent, Runner, function_tool

refunds = Agent(name="Refunds", instructions="You pay money back.", tools=[function_tool(shop.refund)])
desk = Agent(
    name="Front desk",
    instructions="You look up orders, and hand refunds over.",
    tools=[function_tool(shop.look_up_order)],
    handoffs=[refunds],
)
print(Runner.run_sync(desk, sys.argv[1]).final_output)
