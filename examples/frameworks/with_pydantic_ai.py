"""An agent of pydantic-ai. One line switches on its own instrumentation."""

import sys

import shop
from pydantic_ai import Agent

Agent.instrument_all()

agent = Agent(
    "openai:gpt-6.1-sol",
    instructions="You look up orders, and pay money back.",
    tools=[shop.look_up_order, shop.refund],
)
print(agent.run_sync(sys.argv[1]).output)
