"""A client on the daemon's HTTP API, as a page would be: it reconnects, approves and steers."""

import contextlib
import json
import random
import time

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

LOST = (httpx.TransportError, WebSocketException, OSError)
PATIENCE = 120
START_SECONDS = 20


class WebClient:
    """`take` gets each event, and each note of what was asked and confirmed."""

    def __init__(self, servers, witness, take):
        self._servers, self._witness, self._take = servers, witness, take
        self._after, self._asking = 0, {}
        self._http = httpx.Client(base_url=servers.web_link.url, timeout=PATIENCE, trust_env=False, verify=False)

    def see_through(self, goal, secret):
        """A start that gets no answer is not repeated, since the task may have begun. It is looked for instead."""
        witness, dice = self._witness, random.Random(goal)
        with self._http:
            self._again(lambda: self._ask("GET", "/v1/status"))
            try:
                witness.number = self._ask("POST", "/v1/tasks", {"goal": goal, "title": witness.session})["sessionId"]
            except LOST:
                witness.killed = True
                witness.number = self._look_for(witness.session)
            if witness.number:
                self._again(lambda: self._follow(dice, secret))

    def _look_for(self, title):
        """The daemon may still be starting the task, and nothing announces that it is not."""
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            for row in self._again(lambda: self._ask("GET", "/v1/sessions")):
                if row["title"] == title:
                    return row["id"]
            time.sleep(0.5)
        return None

    def _follow(self, dice, secret):
        path = f"/v1/sessions/{self._witness.number}"
        url = self._servers.web_link.url.replace("http", "ws") + f"{path}/stream?after={self._after}"
        self._take({"type": "reconnected"})
        with connect(
            url, additional_headers=self._headers(), proxy=None, close_timeout=0.1, ping_interval=None
        ) as stream:
            while True:
                for call_id, seq in list(self._asking.items()):
                    self._ask("POST", f"{path}/decisions", {"callId": call_id, "seq": seq, "approved": True})
                    del self._asking[call_id]
                self._take(event := json.loads(stream.recv()))
                self._after = event.get("seq") or self._after
                if event["type"] == "task_terminated":
                    return
                if event["type"] == "decision_required":
                    self._asking[event["callId"]] = event["seq"]
                if event["type"] == "assistant_complete" and dice.random() < 0.3:
                    self._steer(path, f"Hint {event['seq']} for {self._witness.goal}.", secret)

    def _steer(self, path, text, secret):
        self._take({"asked": ["steer", text]})
        if self._ask("POST", f"{path}/steer", {"text": f"{text} Use {secret}"}):
            self._take({"confirmed": ["steer", text]})

    def _ask(self, method, path, body=None):
        """Returns None for what comes too late, such as a steer after the task's end."""
        response = self._http.request(method, path, json=body, headers=self._headers())
        if response.is_error:
            self._witness.refusals.append((response.status_code, response.text))
        if response.status_code == httpx.codes.NOT_FOUND and body:
            return None
        if response.is_error:
            raise ConnectionError(response.text)
        return response.json()

    def _headers(self):
        return {"Authorization": f"Bearer {self._servers.daemon_token}"}

    def _again(self, act):
        while True:
            with contextlib.suppress(*LOST):
                return act()
            time.sleep(0.2)
