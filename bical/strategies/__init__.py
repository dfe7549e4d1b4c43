"""Strategies choose which studies to label next. Each has a file; query.py has the interface."""

from importlib.metadata import EntryPoint

from bical.compute.plugins import load_class, registry
from bical.strategies.query import Needs, Neighbours, Query, Strategy, Vectors

__all__ = ["Needs", "Neighbours", "Query", "Strategy", "Vectors"]

_BUILT_IN = {
    "random": "bical.strategies.random:Random",
    "bical": "bical.strategies.bical:BiCAL",
    "findings": "bical.strategies.findings:Findings",
    "novelty": "bical.strategies.novelty:Novelty",
    "entropy": "bical.strategies.uncertainty:Entropy",
    "margin": "bical.strategies.uncertainty:Margin",
    "badge": "bical.strategies.badge:BADGE",
    "nsp": "bical.strategies.nsp:NSP",
    "ensp": "bical.strategies.ensp:ENSP",
    "ensv": "bical.strategies.ensv:ENSV",
    "cal": "bical.strategies.cal:CAL",
    "coreset": "bical.strategies.coreset:CoreSet",
    "typiclust": "bical.strategies.typiclust:TypiClust",
    "maxherding": "bical.strategies.maxherding:MaxHerding",
    "idds": "bical.strategies.idds:IDDS",
    "bleuvar": "bical.strategies.bleuvar:BLEUVar",
}


def kinds() -> dict[str, EntryPoint]:
    return registry("bical.strategies", _BUILT_IN)


def strategy_class(kind: str) -> type[Strategy]:
    found: type[Strategy] = load_class(kinds(), kind, "strategy")
    return found
