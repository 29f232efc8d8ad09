"""A stand-in for W&B's server on loopback, with as much of its GraphQL and file stream as a run needs."""

import gzip
import json
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HISTORY = "wandb-history.jsonl"


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = {}  # What was said of each run, by its id.
        self.lines = defaultdict(dict)  # The lines of each run's files, by their numbers.
        self.exit_codes = defaultdict(list)

    def history(self, run):
        return [json.loads(line) for _, line in sorted(self.lines[run, HISTORY].items())]

    def config(self, run):
        return {key: entry["value"] for key, entry in json.loads(self.runs[run]["config"]).items()}

    def stream(self, run, message):
        """As on the real server, lines replace those that are already at their offset."""
        for name, chunk in message.get("files", {}).items():
            self.lines[run, name] |= dict(enumerate(chunk["content"], chunk["offset"]))
        if message.get("complete"):
            self.exit_codes[run].append(message["exitcode"])
        return {}

    def answer(self, query, variables):
        match re.search(r"(?:query|mutation)\s+(\w+)", query)[1]:
            case "UpsertBucket":
                return {"upsertBucket": {"bucket": self._upsert(variables)}}
            case "RunResumeStatus":
                return {"model": {"bucket": self._resume_status(variables["name"])}}
            case "CreateRunFiles":
                files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
                return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}
            case "CreateArtifact":
                return {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED", "artifactSequence": {}}}}
        viewer = {"id": "1", "entity": "team", "username": "user", "flags": "{}", "teams": {"edges": []}}
        return {"viewer": viewer, "project": None}

    def _upsert(self, variables):
        name = variables.get("name") or variables["id"]
        run = self.runs.setdefault(name, {})
        run |= {key: value for key, value in variables.items() if value is not None}
        project = {"id": "1", "name": run.get("project"), "entity": {"id": "1", "name": "team"}}
        return {"id": name, "name": name, "displayName": run.get("displayName"), "project": project}

    def _resume_status(self, name):
        if name not in self.runs:
            return None
        history = [json.dumps(row) for row in self.history(name)]
        return {
            "id": name,
            "name": name,
            "config": self.runs[name]["config"],
            "wandbConfig": '{"t": 1}',
            "historyLineCount": len(history),
            "historyTail": json.dumps(history[-1:]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "summaryMetrics": self.lines[name, "wandb-summary.json"].get(0, "{}"),
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self._body()
        message = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        if self.path.endswith("/file_stream"):
            self._reply(self.server.stream(self.path.split("/")[-2], message))
        else:
            self._reply({"data": self.server.answer(message["query"], message.get("variables") or {})})

    def do_PUT(self):
        self._body()
        self._reply({})

    def _body(self):
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def _reply(self, document):
        body = json.dumps(document).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        """Requests are not printed."""


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
