"""The `@operation` decorator, which gives a service method an API route.

By default GET requires a viewer and other methods an editor. Path parameters go in the path, scalars in the query, and
the one remaining argument is the JSON body. A method without a route goes in a subclass, outside `WorkspaceClient`.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Literal, cast

from thinkworth.runner.auth.roles import Actor, Role, get_current_actor, use_actor

Method = Literal["GET", "POST", "PUT", "DELETE"]

ROUTES: dict[Callable[..., Any], tuple[Method, str]] = {}
_ROLES: dict[Callable[..., Any], Role] = {}


def operation[F: Callable[..., Any]](method: Method, path: str, role: Role | None = None) -> Callable[[F], F]:
    def register_route(function: F) -> F:
        wrapper = requires_role(role or ("viewer" if method == "GET" else "editor"))(function)
        ROUTES[wrapper] = method, path
        return wrapper

    return register_route


def requires_role[F: Callable[..., Any]](role: Role) -> Callable[[F], F]:
    """Declare the minimum `role` for calling a method from a page. Pages cannot call a method that has no role."""

    def register_role(function: F) -> F:
        wrapper = function if role in ("viewer", "worker") else _require_actor(function)
        _ROLES[wrapper] = role
        return wrapper

    return register_role


def _require_actor[F: Callable[..., Any]](function: F) -> F:
    """Wrap `function` to require an actor, so that no thread or callback changes data anonymously.

    The role is checked at the entry point (the API or the authorizing proxy), since one operation may call another.
    """

    @wraps(function)
    def call_with_actor(*args: Any, **kwargs: Any) -> Any:
        get_current_actor()
        return function(*args, **kwargs)

    is_async = inspect.iscoroutinefunction(function)
    return cast(F, inspect.markcoroutinefunction(call_with_actor) if is_async else call_with_actor)


def list_routes(service: object) -> Iterator[tuple[Method, str, Role, Callable[..., Any]]]:
    for name, function in inspect.getmembers(type(service), inspect.isfunction):
        if function in ROUTES:
            yield *ROUTES[function], _ROLES[function], getattr(service, name)


def create_authorizing_proxy(service: object, get_actor: Callable[[], Actor]) -> Any:
    """Wrap `service` for a page. `get_actor` runs on every call, so a revocation takes effect immediately."""

    class AuthorizingProxy:
        def __getattr__(self, name: str) -> Callable[..., Any]:
            def call_authorized(*args: Any, **kwargs: Any) -> Any:
                with use_actor(get_actor()) as actor:
                    actor.require_role(_ROLES.get(getattr(type(service), name), "operator"))
                    return getattr(service, name)(*args, **kwargs)

            return call_authorized

    return AuthorizingProxy()
