import os
import socket
from contextlib import ExitStack
from ipaddress import ip_address

import pytest
from hypothesis import HealthCheck, settings

from support import TODAY, Gateway, ScriptedProvider
from sushi_bridge import config
from sushi_bridge.bridge import Bridge
from sushi_bridge.mock.app import create_mock
from sushi_bridge.web.app import create_app
from sushi_bridge.web.server import Server

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=20_000)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def stay_on_this_machine(monkeypatch):
    connect = socket.socket.connect
    strays = []

    def connect_to_loopback(self, address):
        if isinstance(address, tuple) and not ip_address(socket.getaddrinfo(*address[:2])[0][4][0]).is_loopback:
            strays.append(address)
            raise OSError("tests stay on this machine")
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", connect_to_loopback)
    yield
    assert not strays


@pytest.fixture
def serve():
    """Runs a WSGI application on the production server until the test ends."""
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(Server(app, "127.0.0.1", 0, threads=4).in_background())


@pytest.fixture
def provider():
    with ScriptedProvider() as scripted:
        yield scripted


@pytest.fixture
def start_gateway(serve):
    def start(url, *, today=TODAY, harvest=None, public_url="", reports=(), **settings):
        providers = {"p": config.Provider(url, **{"min_interval_seconds": 0, **settings})}
        bridge = Bridge(
            config.Config(providers, harvest=config.Harvest(**harvest or {}), reports=reports), lambda: today
        )
        return Gateway(serve(create_app(bridge, public_url)))

    return start


@pytest.fixture
def gateway(start_gateway, provider):
    """In front of the scripted provider."""
    return start_gateway(provider.url)


@pytest.fixture
def mock_url(serve):
    return serve(create_mock(today=lambda: TODAY)) + "/counter"


@pytest.fixture
def mock_gateway(start_gateway, mock_url):
    return start_gateway(mock_url)
