"""A LangGraph graph that goes back and forth between the model and its tools. No line is for Firsthand."""

import sys

import shop
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

tools = [shop.look_up_order, shop.refund]
model = ChatOpenAI(model="gpt-6.1-sol").bind_tools(tools)


def think(state: MessagesState) -> dict:
    instructions = ("system", "You look up orders, and pay money back.")
    return {"messages": [model.invoke([instructions, *state["messages"]])]}


graph = StateGraph(MessagesState)
graph.add_node("think", think)
graph.add_node("tools", ToolNode(tools))
graph.add_edge(START, "think")
graph.add_conditional_edges("think", tools_condition)
graph.add_edge("tools", "think")
print(graph.compile().invoke({"messages": [("user", sys.argv[1])]})["messages"][-1].content)
