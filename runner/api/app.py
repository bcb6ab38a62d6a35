"""The HTTP API: one route per `@operation`, with a role check. Authentication happens earlier, in middleware."""

import json
import re
import tomllib
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer

from thinkworth.runner.auth.roles import Role, get_current_actor
from thinkworth.runner.errors import ConflictError, PermissionDeniedError, StoreUnavailableError, UserError
from thinkworth.runner.service.operations import list_routes
from thinkworth.runner.service.workspace import Workspace

_STATUS_CODES: dict[type[UserError], int] = {PermissionDeniedError: 403, ConflictError: 409, StoreUnavailableError: 503}
_PUBLIC_NAMES = tomllib.loads(Path(__file__).with_name("openapi_names.toml").read_text())


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI document, with each schema under its public name."""

        def get_public_name(match: re.Match[str]) -> str:
            return str(_PUBLIC_NAMES["schemas"].get(match[0], match[0]))

        document_json = re.sub(r"(?<=#/components/schemas/)\w+", get_public_name, json.dumps(super().openapi()))
        document: dict[str, Any] = json.loads(document_json)
        schemas = document["components"]["schemas"].items()
        document["components"]["schemas"] = {re.sub(r"^\w+", get_public_name, name): schema for name, schema in schemas}
        return document


def create_api() -> FastAPI:
    """Create the FastAPI app without the operations' routes, since it is mounted before the database is open."""
    # Disable the interactive docs, which load their scripts from an external host.
    api = _Api(title="Thinkworth", version=version("thinkworth"), docs_url=None, redoc_url=None)

    @api.get("/health", name="health")
    async def get_health() -> dict[str, str]:
        return {"status": "ok"}

    @api.exception_handler(UserError)
    async def handle_user_error(request: Request, error: UserError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, _STATUS_CODES.get(type(error), 400))

    @api.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> JSONResponse:
        """Return the errors without the input that FastAPI echoes by default, which may contain an API key."""
        errors = [{name: detail[name] for name in ("type", "loc", "msg")} for detail in error.errors()]
        return JSONResponse({"detail": errors}, 422)

    return api


def add_routes(api: FastAPI, workspace: Workspace) -> None:
    router = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))])  # declares the scheme in OpenAPI
    for name, service in workspace.services.items():
        for method, path, role, endpoint in list_routes(service):
            router.add_api_route(
                path,
                endpoint,
                methods=[method],
                name=_PUBLIC_NAMES["operations"].get(f"{method} {path}"),
                summary=endpoint.__name__.replace("_", " ").capitalize(),
                tags=[_PUBLIC_NAMES["tags"].get(name, name)],
                dependencies=[Depends(partial(_require_role, role))],
                openapi_extra={"x-role": role},
            )
    api.include_router(router)


async def _require_role(role: Role) -> None:
    get_current_actor().require_role(role)
