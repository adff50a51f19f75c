import json
import os
import subprocess

import httpx

from tests.support.cli import COMMAND, closurescan_cli
from tests.support.runs import package, record, run
from tests.support.server import serving
from tests.support.waiting import wait_until


def notify(server, room, *flags, secret=""):
    env = os.environ | {"CLOSURESCAN_MATRIX_TOKEN": secret}
    return closurescan_cli("notify", "--homeserver", server, "--room", room, *flags, env=env)


def test_an_expired_token_is_refreshed_and_the_new_one_kept(synapse, tmp_path):
    bot, file = synapse.user("bot"), tmp_path / "login.json"
    room = bot.create_room()
    login = {
        "type": "m.login.password",
        "user": bot.name,
        "password": "test-only",
        "refresh_token": True,
    }
    file.write_text(json.dumps(first := bot.call("POST", "login", login)))
    whoami = f"{synapse.url}/_matrix/client/v3/account/whoami"
    headers = {"Authorization": f"Bearer {first['access_token']}"}
    wait_until(lambda: httpx.get(whoami, headers=headers, trust_env=False).status_code == 401)
    record(run(package("a", "broken")))
    assert notify(synapse.url, room, "--token-file", file).status == 0
    assert bot.messages(room, bot)
    assert json.loads(file.read_text())["refresh_token"] != first["refresh_token"]


def test_it_finds_the_server_by_well_known_and_logs_in(synapse, tmp_path):
    bot = synapse.user("bot")
    room = bot.create_room()
    (tmp_path / ".well-known/matrix").mkdir(parents=True)
    (tmp_path / ".well-known/matrix/client").write_text(
        json.dumps({"m.homeserver": {"base_url": synapse.url}})
    )
    record(run(package("a", "broken")))
    with serving(tmp_path) as site:
        notify(site.url, room, "--user", bot.id, secret="wrong").assert_refused("does not accept")
        assert notify(site.url, room, "--user", bot.id, secret="test-only").status == 0
    assert bot.messages(room, bot)


def test_a_first_night_without_a_token_loses_no_news(synapse):
    bot = synapse.user("bot")
    room = bot.create_room()
    record(run(package("a", "broken")))
    notify(synapse.url, room).assert_refused("access token")
    record(run(package("a", "broken")))
    assert notify(synapse.url, room, secret=bot.token).status == 0
    assert any("import a fails" in event["content"]["body"] for event in bot.messages(room, bot))


def test_the_bot_and_the_nightly_are_two_devices(synapse):
    bot = synapse.user("bot")
    room = bot.create_room()
    record(run(package("a", "broken")))
    assert notify(synapse.url, room, "--user", bot.id, secret="test-only").status == 0
    command = [*COMMAND, "bot", "--homeserver", synapse.url, "--room", room, "--user", bot.id]
    env = os.environ | {"CLOSURESCAN_MATRIX_TOKEN": "test-only"}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as listening:
        said = listening.stderr.readline()
        listening.kill()
    devices = {device["device_id"] for device in bot.call("GET", "devices")["devices"]}
    assert devices >= {"closurescan-bot", "closurescan-notify"}, said
