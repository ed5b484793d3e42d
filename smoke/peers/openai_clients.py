"""Drives Rejoin with OpenAI's Python package and Agents SDK. Takes the base URL."""

import asyncio
import itertools
import json
import sys
import time

import agents
import httpx2
import openai
from pydantic import BaseModel

MODEL = "default"
SUM = {"name": "calculate", "input": {"expression": "1 + 1"}}
LOOK = {"name": "look", "input": {"city": "Oslo"}}
FENCED = {"text": ["```json\n", '{"city":"Oslo"}', "\n```"]}
HANGING = {"tokens": 5, "breakAfter": 3, "how": "hang"}

serial = itertools.count()


class City(BaseModel):
    city: str


def script(*steps: object) -> str:
    """A message that makes the scripted model play these steps."""
    return f"#py.{next(serial)} <<{json.dumps(steps).encode().hex()}>>"


def completions(client: openai.OpenAI) -> None:
    chat = client.chat.completions
    messages: list[openai.types.chat.ChatCompletionMessageParam]
    messages = [{"role": "user", "content": script({"tools": [SUM, LOOK]})}]
    tools = [openai.pydantic_function_tool(City, name="look")]
    with chat.stream(model=MODEL, messages=messages, tools=tools) as stream:
        [call] = stream.get_final_completion().choices[0].message.tool_calls or []
    assert call.function.parsed_arguments == City(city="Oslo")

    messages += [
        {
            "role": "assistant",
            "tool_calls": [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": "look", "arguments": call.function.arguments},
                }
            ],
        },
        {"role": "tool", "tool_call_id": call.id, "content": "seen"},
    ]
    done = chat.create(model=MODEL, messages=messages, tools=tools)
    text = done.choices[0].message.content or ""
    assert '"result":2' in text and "seen" in text, text

    messages = [{"role": "user", "content": script(FENCED)}]
    parsed = chat.parse(model=MODEL, messages=messages, response_format=City)
    assert parsed.choices[0].message.parsed == City(city="Oslo")


def responses(client: openai.OpenAI) -> None:
    api = client.responses
    with api.stream(model=MODEL, input=script(FENCED), text_format=City) as stream:
        assert stream.get_final_response().output_parsed == City(city="Oslo")
    parsed = api.parse(model=MODEL, input=script(FENCED), text_format=City)
    assert parsed.output_parsed == City(city="Oslo")

    clock = {"name": "get_current_time", "input": {"timezone": "UTC"}}
    paused = api.create(model=MODEL, input=script({"tools": [clock]}))
    [asked] = paused.output
    assert asked.type == "mcp_approval_request"
    done = api.create(
        model=MODEL,
        previous_response_id=paused.id,
        input=[
            {
                "type": "mcp_approval_response",
                "approval_request_id": asked.id,
                "approve": True,
            }
        ],
    )
    assert done.output[0].type == "mcp_call" and "UTC" in done.output_text

    running = api.create(model=MODEL, input=script(HANGING), background=True)
    assert api.cancel(running.id).status == "cancelled"


@agents.function_tool
def look(city: str) -> str:
    """Looks at a city."""
    return f"{city} is snowy"


async def converse(url: str) -> None:
    client = openai.AsyncOpenAI(base_url=url, api_key="unused")
    for api in (agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel):
        agent = agents.Agent(
            name="Guide",
            instructions="Be brief.",
            model=api(MODEL, client),
            tools=[look],
        )
        first = await agents.Runner.run(agent, script({"tools": [SUM, LOOK]}))
        assert '"result":2' in first.final_output, first.final_output
        assert "Oslo is snowy" in first.final_output, first.final_output

        history = first.to_input_list()
        history.append({"role": "user", "content": "Thanks"})
        second = agents.Runner.run_streamed(agent, history)
        async for _ in second.stream_events():
            pass
        assert second.final_output == "echo: Thanks", second.final_output


def rejoin(client: openai.OpenAI) -> None:
    events = client.responses.create(model=MODEL, input=script(HANGING), stream=True)
    response_id, last = "", -1
    try:
        for event in events:
            last = event.sequence_number
            if event.type == "response.created":
                response_id = event.response.id
            if event.type == "response.output_text.delta" and event.delta == "t2 ":
                print("Kill the server.", flush=True)
    except (openai.APIConnectionError, httpx2.TransportError) as error:
        print("The stream broke:", repr(error))

    deadline = time.monotonic() + 60
    while True:
        try:
            client.models.list()
            break
        except openai.APIConnectionError:
            if time.monotonic() > deadline:
                raise
    with client.responses.stream(response_id=response_id, starting_after=last) as rest:
        numbers = [event.sequence_number for event in rest]
        assert rest.get_final_response().output_text == "t0 t1 t2 t3 t4 "
    assert numbers == list(range(last + 1, last + 1 + len(numbers))), numbers


def main(url: str) -> None:
    # Otherwise the Agents SDK sends traces to OpenAI.
    agents.set_tracing_disabled(True)
    client = openai.OpenAI(base_url=url, api_key="unused")
    completions(client)
    responses(client)
    asyncio.run(converse(url))
    rejoin(client)


if __name__ == "__main__":
    main(sys.argv[1])
