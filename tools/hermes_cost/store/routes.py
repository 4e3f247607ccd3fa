"""Routes: who provides each, which need not be told apart, and which one a model's name stands for."""

from __future__ import annotations

from typing import Iterable, Mapping

from ..sync_script import EXIT_USAGE, Failure, Pricer, Route, tr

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


def route_with_rates(model: str, in_use: Iterable[Route], pricer: Pricer, at: float) -> Route:
    """The model at its maker, or else as it is used here, or else at OpenRouter, which sells most others."""
    at_maker, name = pricer.route_for(model), model.lower()
    namesakes = [route for route in in_use if name in (route.model.lower(), route.model.lower().rpartition("/")[2])]
    for route in (at_maker, *namesakes, at_maker._replace(provider="openrouter")):
        rates = pricer.rates(route, at)
        if rates and rates.source != "fallback":  # which would price a mistyped name too
            return route
    message = tr("No rates are known for {model}. Check the name, or add it to prices.json.", model=model[:80])
    raise Failure(EXIT_USAGE, message)


def first_alike(routes: Mapping[int, Route]) -> dict[int, int]:
    """For each route, the first that has its model, provider and host, whatever its task."""
    firsts: dict[tuple[str, str, str], int] = {}
    return {
        number: firsts.setdefault((route.model, route.provider, route.host), number)
        for number, route in sorted(routes.items())
    }
