"""A real homeserver on loopback, and people to talk through it."""

import json
import os
import socket
import subprocess
import uuid
from contextlib import suppress
from urllib.parse import quote

import httpx

from tests.support.cli import REPOSITORY, closurescan_cli
from tests.support.waiting import wait_until

PYTHON = REPOSITORY / ".work/synapse/bin/python"
UNLIMITED = {"per_second": 1000, "burst_count": 1000}


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:8]}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Synapse:
    def __init__(self, folder, message_rate=UNLIMITED):
        assert PYTHON.exists(), "run `make test-services`, which installs Synapse"
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.log = folder / "log"
        listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "tls": False}
        settings = {
            "server_name": "localhost",
            "report_stats": False,
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "database": {"name": "sqlite3", "args": {"database": str(folder / "hs.db")}},
            "media_store_path": str(folder / "media"),
            "signing_key_path": str(folder / "signing.key"),
            "macaroon_secret_key": "test-only",
            "bcrypt_rounds": 4,
            "refreshable_access_token_lifetime": "3s",
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "rc_message": message_rate,
            "rc_registration": UNLIMITED,
            "rc_room_creation": UNLIMITED,
            "rc_joins": {"local": UNLIMITED},
            "rc_login": {"address": UNLIMITED, "account": UNLIMITED},
        }
        (folder / "hs.yaml").write_text(json.dumps(settings))
        self._command = [PYTHON, "-m", "synapse.app.homeserver", "-c", folder / "hs.yaml"]
        subprocess.run([*self._command, "--generate-keys"], check=True, capture_output=True)

    def __enter__(self):
        with self.log.open("a") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_until(self._answers)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def _answers(self):
        assert self._process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health", trust_env=False).is_success

    def user(self, stem):
        return User(self.url, unique(stem))


class User:
    def __init__(self, url, name):
        self.name, self.id, self.url, self.token = name, f"@{name}:localhost", url, ""
        self._credentials = {"username": name, "password": "test-only"}
        registration = self._credentials | {"auth": {"type": "m.login.dummy"}}
        self.token = self.call("POST", "register", registration)["access_token"]

    def call(self, method, path, body=None):
        response = httpx.request(
            method,
            f"{self.url}/_matrix/client/v3/{path}",
            json=body,
            headers={"Authorization": f"Bearer {self.token}"} if self.token else {},
            timeout=60,
            trust_env=False,
        )
        assert response.is_success, response.text
        return response.json()

    def log_in_again(self):
        login = {"type": "m.login.password", "user": self.name} | self._credentials
        self.token = self.call("POST", "login", login)["access_token"]

    def create_room(self, *guests, **settings):
        room = self.call("POST", "createRoom", {"preset": "public_chat"} | settings)["room_id"]
        for guest in guests:
            guest.call("POST", f"join/{room}", {})
        return room

    def say(self, room, body, **content):
        path = f"rooms/{room}/send/m.room.message/{unique('txn')}"
        return self.call("PUT", path, {"msgtype": "m.text", "body": body} | content)["event_id"]

    def messages(self, room, sender):
        """Oldest first."""
        wanted = quote(json.dumps({"senders": [sender.id], "types": ["m.room.message"]}))
        return self.call("GET", f"rooms/{room}/messages?dir=f&limit=500&filter={wanted}")["chunk"]

    def pings(self):
        """The events that a client would highlight and sound for."""
        found = self.call("GET", "notifications?only=highlight")["notifications"]
        return [notification["event"]["event_id"] for notification in found]

    @property
    def environment(self):
        return os.environ | {"CLOSURESCAN_MATRIX_TOKEN": self.token}

    def cli(self, command, room, *arguments):
        ran = closurescan_cli(
            command, "--homeserver", self.url, "--room", room, *arguments, env=self.environment
        )
        assert self.token not in ran.stdout + ran.stderr
        return ran


def body(event):
    return event["content"]["body"]


def thread_root(event):
    relation = event["content"].get("m.relates_to", {})
    return relation["event_id"] if relation.get("rel_type") == "m.thread" else None
