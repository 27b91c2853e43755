"""Loads what tasks otherwise load when they first need it. Local workers fork from a process that imported this."""

import gc
from importlib import import_module

import numpy as np

from lowbow.geometry.curves import build_curves
from lowbow.geometry.kernels import even_samples

for module in "lowbow.stages.plan", "lowbow.geometry.search", "zarr":
    import_module(module)
build_curves(np.array([0, 1]), np.zeros(1, np.int32), np.ones(1), even_samples("gaussian", 1, 1, "midpoints"), 0)
gc.freeze()  # a collection would make each worker copy all of these pages
