"""The client types expose only methods that work over HTTP."""

from typing import get_args, get_protocol_members, get_type_hints

import pytest
from pydantic import TypeAdapter

from thinkworth.runner.api.client import connect_workspace
from thinkworth.runner.runs.protocol import RunQueueClient
from thinkworth.runner.service.operations import ROUTES
from thinkworth.runner.service.queue.run_queue import RunQueue

(CLIENT_TYPE,) = get_args(get_type_hints(connect_workspace)["return"])
SERVICE_TYPES = get_type_hints(CLIENT_TYPE)


def list_public_names(instance):
    return [name for name in dir(instance) if not name.startswith("_")]


def assert_remotely_callable(service_type, names):
    assert names
    assert [name for name in names if getattr(service_type, name, None) not in ROUTES] == []
    for name in names:
        for annotation in get_type_hints(getattr(service_type, name)).values():
            TypeAdapter(annotation)  # TypeAdapter raises if `annotation` is not JSON-serializable


def test_client_type_has_only_services():
    assert list_public_names(CLIENT_TYPE) == []


@pytest.mark.parametrize("service_type", SERVICE_TYPES.values(), ids=SERVICE_TYPES)
def test_every_public_method_of_client_service_has_route(service_type):
    assert_remotely_callable(service_type, list_public_names(service_type))


def test_every_method_of_worker_protocol_has_route():
    assert_remotely_callable(RunQueue, get_protocol_members(RunQueueClient))
