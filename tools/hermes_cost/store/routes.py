"""What the views call a route's provider, and which routes they need not tell apart."""

from __future__ import annotations

from typing import Mapping

from ..sync_script import Route

UNNAMED = ("", "auto", "unknown")  # Hermes often names no provider for an auxiliary call


def providers_of(routes: Mapping[int, Route]) -> dict[int, str]:
    """Who sends the bill for each route. Every relay is `custom` to Hermes, so a relay goes by its host."""
    providers = {}
    at_host: dict[str, str] = {}
    for number, route in sorted(routes.items()):
        if route.provider.partition(":")[0] == "custom" and route.host:
            providers[number] = route.host
        elif route.provider not in UNNAMED:
            providers[number] = route.provider
            at_host.setdefault(route.host, route.provider)
    for number, route in routes.items():
        if number not in providers:
            providers[number] = at_host.get(route.host, route.host) if route.host else route.provider or "unknown"
    return providers


def first_alike(routes: Mapping[int, Route]) -> dict[int, int]:
    """For each route, the first that has its model, provider and host, whatever its task."""
    firsts: dict[tuple[str, str, str], int] = {}
    return {
        number: firsts.setdefault((route.model, route.provider, route.host), number)
        for number, route in sorted(routes.items())
    }
