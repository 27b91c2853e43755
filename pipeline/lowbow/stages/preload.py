"""Loads what tasks otherwise load when they first need it. Local workers fork from a process that imported this."""

import gc
from importlib import import_module

from lowbow.geometry.jit import warm_up

for module in "lowbow.stages.plan", "lowbow.geometry.search", "scipy.special", "zarr":
    import_module(module)
warm_up()
gc.freeze()  # a collection would make each worker copy all of these pages
