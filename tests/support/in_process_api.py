"""A client that calls a workspace's HTTP API in this process."""

from fastapi.testclient import TestClient
from starlette.applications import Starlette
from starlette.routing import Mount

from thinkworth.runner.api.app import add_routes, create_api
from thinkworth.runner.auth.roles import OPERATOR
from thinkworth.runner.auth.sign_in import AuthenticationMiddleware, Authenticator

AUTH_HEADERS = {"Authorization": "Bearer token"}


def create_api_client(workspace):
    add_routes(api := create_api(), workspace)
    authenticator = Authenticator(workspace.credentials, {"token": OPERATOR})
    authenticated_app = AuthenticationMiddleware(Starlette(routes=[Mount("/api", api)]), authenticator)
    return TestClient(authenticated_app, base_url="http://127.0.0.1/api", headers=AUTH_HEADERS)
