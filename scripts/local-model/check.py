"""Score a model on the prompts in prompts.py, through scripts/try-local.

Other arguments, such as a model or --api, go to that script.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from prompts import HELD_OUT, MAIN, Call, Prompt

SCRIPT = Path(__file__).resolve().parent.parent / "try-local"
PASS_MARK = 0.8


class FakeOpenMeteo(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        latitude = float(parse_qs(urlsplit(self.path).query)["latitude"][0])
        # It differs by place, so that a model cannot reuse an earlier answer.
        temperature = round(35 - abs(latitude) / 2, 1)
        readings = {
            "time": ("2026-01-01T12:00", "iso8601"),
            "temperature_2m": (temperature, "°C"),
            "apparent_temperature": (round(temperature - 1.7, 1), "°C"),
            "relative_humidity_2m": (64, "%"),
            "weather_code": (2, "wmo code"),
            "wind_speed_10m": (7.2, "km/h"),
        }
        body = {
            "current": {name: value for name, (value, _) in readings.items()},
            "current_units": {name: unit for name, (_, unit) in readings.items()},
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serve(arguments: list[str]) -> Iterator[str]:
    """Run the script beside the fake, and give Rejoin's URL."""
    weather = HTTPServer(("127.0.0.1", 0), FakeOpenMeteo)
    threading.Thread(target=weather.serve_forever, daemon=True).start()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {
        "PORT": str(port),
        "OPEN_METEO_URL": f"http://127.0.0.1:{weather.server_port}",
    }
    with subprocess.Popen(
        [str(SCRIPT), *arguments], env=environment, stdout=subprocess.PIPE
    ) as script:
        try:
            if not any(b"Ctrl-C stops both servers" in x for x in script.stdout or []):
                sys.exit("scripts/try-local ended before it was ready")
            yield f"http://127.0.0.1:{port}"
        finally:
            script.terminate()


def ask(url: str, session: str, message: str) -> tuple[list[Call], str, str]:
    """Stream a turn, and give its calls, reply and stop reason."""
    request = urllib.request.Request(
        f"{url}/chat/stream",
        json.dumps({"sessionId": session, "message": message}).encode(),
        {"Content-Type": "application/json"},
    )
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    calls, event = [], ""
    with without_proxy.open(request) as stream:
        for line in stream:
            field, _, value = line.decode().strip().partition(": ")
            if field == "event":
                event = value
            if field != "data":
                continue
            data = json.loads(value)
            if event == "afterToolCallEvent":
                use, [block, *_] = (
                    data["toolUse"],
                    data["result"]["toolResult"]["content"],
                )
                calls.append(Call(use["name"], use["input"], block.get("json", {})))
            elif event == "done":
                return calls, data["reply"], data["stopReason"]
            elif event == "error":
                return calls, data["message"], "error"
    sys.exit("the stream was cut")


def score(url: str, prompts: list[Prompt]) -> int:
    right, session = 0, ""
    for prompt in prompts:
        if not prompt.follows:
            session = str(uuid.uuid4())
        began = time.monotonic()
        calls, reply, stop_reason = ask(url, session, prompt.text)
        is_right = prompt.is_right(calls, reply, stop_reason)
        right += is_right
        seconds = time.monotonic() - began
        print(f"{'right' if is_right else 'WRONG'} {seconds:5.1f} s  {prompt.text}")
        for call in calls:
            print(f"{'':15}{call.name} {json.dumps(call.arguments)}")
        print(f"{'':15}{reply!r}", flush=True)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--held-out", action="store_true", help="ask the second set")
    args, script_arguments = parser.parse_known_args()
    prompts = HELD_OUT if args.held_out else MAIN
    with serve(script_arguments) as url:
        right = score(url, prompts)
    print(f"{right} of {len(prompts)} right")
    sys.exit(right / len(prompts) < PASS_MARK)


if __name__ == "__main__":
    main()
