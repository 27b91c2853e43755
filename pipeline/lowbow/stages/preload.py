"""Loads what most tasks would load on first use. Local workers fork from a process that imported this."""

from importlib import import_module

from lowbow.engine.startup import preloading

with preloading():
    for module in "lowbow.stages.neighbors", "lowbow.geometry.teams", "numcodecs":
        import_module(module)
