"""Loads what most tasks otherwise load when they first need it. Local workers fork from a process that imported this."""

from importlib import import_module

from lowbow.engine.startup import preloading

with preloading():
    for module in "lowbow.stages.neighbors", "lowbow.geometry.search", "scipy.special", "numcodecs":
        import_module(module)
    import_module("lowbow.geometry.jit").warm_up()
