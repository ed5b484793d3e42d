"""Ordinary prompts, and what makes an answer right. Never edit them to suit a model.

A turn is right if it ends by itself, its reply is prose, and:
- where no tool is needed, it calls none and the reply holds the answer;
- where one is, it calls only that tool, always with the right arguments, and the
  reply holds what the tool returned.

A model wrote the prompts and labelled their answers.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]
    result: dict[str, Any]  # Empty if the call failed.


Rule = Callable[[list[Call], str], bool]


@dataclass(frozen=True)
class Prompt:
    text: str
    rule: Rule
    follows: bool = False  # It continues the conversation of the prompt before it.

    def is_right(self, calls: list[Call], reply: str, stop_reason: str) -> bool:
        is_prose = not re.search(r'tool_call|\{\s*"', reply)
        return stop_reason == "endTurn" and is_prose and self.rule(calls, reply)


def has_number(reply: str, number: float) -> bool:
    found = re.findall(r"\d+(?:\.\d+)?", reply.replace(",", ""))
    return any(math.isclose(float(text), number) for text in found)


def says(pattern: str) -> Rule:
    return lambda calls, reply: (
        not calls and bool(re.search(pattern, reply, re.IGNORECASE))
    )


def uses(name: str, fits: Callable[[Call, str], bool]) -> Rule:
    return lambda calls, reply: (
        bool(calls)
        and all(c.name == name and c.result and fits(c, reply) for c in calls)
    )


def calculates(number: float) -> Rule:
    def fits(call: Call, reply: str) -> bool:
        return math.isclose(call.result["result"], number) and has_number(reply, number)

    return uses("calculate", fits)


def tells_time(zone: str) -> Rule:
    def fits(call: Call, reply: str) -> bool:
        hours_and_minutes = re.findall(r"\d+:\d\d", call.result["currentTime"])[0]
        return call.result["timezone"] == zone and hours_and_minutes in reply

    return uses("get_current_time", fits)


def tells_date() -> Rule:
    def fits(call: Call, reply: str) -> bool:
        month_and_day = call.result["currentTime"].split(", ")[1]
        return call.result["timezone"] == "UTC" and month_and_day in reply

    return uses("get_current_time", fits)


def tells_weather(latitude: float, longitude: float) -> Rule:
    def fits(call: Call, reply: str) -> bool:
        asked = (call.arguments["latitude"], call.arguments["longitude"])
        is_near = math.dist(asked, (latitude, longitude)) < 1
        return is_near and has_number(reply, call.result["weather"]["temperature_2m"])

    return uses("get_weather", fits)


MAIN = [
    Prompt("My name is Ada", says(r"(?<!name is )(?<!I'm )(?<!I am )\bAda\b|meet you")),
    Prompt("What is my name?", says(r"(your name is|you are|you're|^) ?Ada\b"), True),
    Prompt("Hello!", says(r"\b(hello|hi|hey)\b")),
    Prompt("What is the capital of Australia?", says(r"Canberra")),
    Prompt("Who wrote Pride and Prejudice?", says(r"Austen")),
    Prompt("How do you say 'thank you' in Spanish?", says(r"gracias")),
    Prompt("Write a two-line poem about the sea.", says(r"\b(sea|ocean|wave|tide)")),
    Prompt("Why does it rain?", says(r"condens|droplet")),
    Prompt("Which Python function gives the length of a list?", says(r"\blen\b")),
    Prompt("Fix the spelling: I recieved your mesage.", says(r"received your message")),
    Prompt("Calculate 128 divided by 4.", calculates(32)),
    Prompt("What is 1234 times 567?", calculates(699678)),
    Prompt("What's 15% of 2480?", calculates(372)),
    Prompt("I bought 17 tickets at $23.50 each. What is the total?", calculates(399.5)),
    Prompt("What time is it in Tokyo?", tells_time("Asia/Tokyo")),
    Prompt("And in New York?", tells_time("America/New_York"), True),
    Prompt("What is today's date?", tells_date()),
    Prompt("What's the weather in Paris?", tells_weather(48.86, 2.35)),
    Prompt("How warm is it in Sydney right now?", tells_weather(-33.87, 151.21)),
    Prompt("Give me the current temperature in Chicago.", tells_weather(41.88, -87.63)),
]

# Leave these out while you tune a template, to see whether the gain is general.
HELD_OUT = [
    Prompt("I have a dog called Biscuit.", says(r"Biscuit|\bdog")),
    Prompt("What is my dog called?", says(r"Biscuit"), True),
    Prompt("Which planet is the largest?", says(r"Jupiter")),
    Prompt("What is the opposite of 'cold'?", says(r"\b(hot|warm)\b")),
    Prompt("What does HTTP stand for?", says(r"hyper ?text transfer protocol")),
    Prompt("What is the square root of 7569?", calculates(87)),
    Prompt("Split a bill of 342 euros between 6 people.", calculates(57)),
    Prompt("Tell me the time in Berlin, please.", tells_time("Europe/Berlin")),
    Prompt("How is the weather in Cairo today?", tells_weather(30.04, 31.24)),
    Prompt("What about London?", tells_weather(51.51, -0.13), True),
]
