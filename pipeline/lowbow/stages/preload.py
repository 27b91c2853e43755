"""Loads what tasks otherwise load when they first need it. Local workers fork from a process that imported this."""

import gc
from importlib import import_module

import pyarrow as pa

from lowbow.geometry.jit import warm_up

for module in "lowbow.stages.plan", "lowbow.geometry.search", "scipy.special", "numcodecs":
    import_module(module)
warm_up()
pa.array([])  # which imports pandas, if that is installed
gc.freeze()  # a collection would make each worker copy all of these pages
