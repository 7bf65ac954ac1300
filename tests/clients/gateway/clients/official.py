"""Has two turns in each API through OpenAI's and Anthropic's own clients. BASE_URLS has one for each argument."""

import json
import os
import sys
import urllib.request

import anthropic
import openai

PROMPTS = ["Hello.", "And now?"]


def chat(url, stream):
    client, messages = openai.OpenAI(base_url=url, api_key="unused"), []
    for prompt in PROMPTS:
        messages.append({"role": "user", "content": prompt})
        reply = client.chat.completions.create(model="m", messages=messages, stream=stream)
        if stream:
            text = "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)
        else:
            text = reply.choices[0].message.content
        messages.append({"role": "assistant", "content": text})
        yield text


def responses(url, stream):
    client, previous = openai.OpenAI(base_url=url, api_key="unused"), None
    for prompt in PROMPTS:
        reply = client.responses.create(model="m", input=prompt, previous_response_id=previous, stream=stream)
        reply = completed(reply) if stream else reply
        previous = reply.id
        yield reply.output_text


def responses_on_a_socket(url):
    client, previous = openai.OpenAI(base_url=url, api_key="unused"), None
    with client.responses.connect() as socket:
        for prompt in PROMPTS:
            socket.response.create(model="m", input=prompt, previous_response_id=previous)
            reply = completed(socket)
            previous = reply.id
            yield reply.output_text


def completed(events):
    return next(event.response for event in events if event.type == "response.completed")


def messages(url, stream):
    client, sent = anthropic.Anthropic(base_url=url, api_key="unused"), []
    for prompt in PROMPTS:
        sent.append({"role": "user", "content": prompt})
        if stream:
            with client.messages.stream(model="m", max_tokens=100, messages=sent) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(model="m", max_tokens=100, messages=sent)
        sent.append({"role": "assistant", "content": reply.content[0].text})
        yield reply.content[0].text


for way, url in zip(sys.argv[1:], os.environ["BASE_URLS"].split(), strict=True):
    api, _, how = way.partition("-")
    ask = {"chat": chat, "responses": responses, "messages": messages}[api]
    replies = list(responses_on_a_socket(url) if how == "socket" else ask(url, how == "stream"))
    steps = [
        {"kind": "unit", "payload": {"kind": kind, "text": text}}
        for turn in zip(PROMPTS, replies, strict=True)
        for kind, text in zip(("user_text", "model_text"), turn, strict=True)
    ]
    urllib.request.urlopen(f"{url}/_firsthand/events", json.dumps(steps).encode())
