"""A web service that decides one record a request, and does not start without its proof.

python serve.py RUN POLICY.prop --port 8000
curl localhost:8000 -d '{"age": 30, "income": 50}'
"""

import argparse
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from cmr_model import load
from cmr_verify import CmrError

LONGEST = 65_536  # bytes of a request


def decide(model: Any, body: bytes) -> dict[str, Any]:
    record = json.loads(body)
    # `predict` would take a string for the path of a file.
    if not isinstance(record, dict) or any(isinstance(v, list | dict) for v in record.values()):
        raise ValueError("send one JSON object, with a value for each column")
    said = model.predict(record)
    (decision,), (reasons,) = said.decisions(), model.explain(said)
    return {
        "tasks": decision.tasks,
        "proved": bool(said.proved[0]),
        "reasons": [reason.to_json() for reason in reasons],
    }


def handler(model: Any) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_POST(self) -> None:
            try:
                if not 0 < (length := int(self.headers.get("Content-Length", 0))) <= LONGEST:
                    raise ValueError(f"send from 1 to {LONGEST} bytes")
                status, answer = 200, decide(model, self.rfile.read(length))
            except (CmrError, ValueError, RecursionError) as error:
                status, answer = 400, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    return Handler


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("properties", nargs="+")
    parser.add_argument("--port", type=int, default=8000)
    given = parser.parse_args()
    try:
        model = load(given.run, require=given.properties)
    except CmrError as error:
        sys.exit(f"not started: {error}")
    with ThreadingHTTPServer(("127.0.0.1", given.port), handler(model)) as server:
        print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
