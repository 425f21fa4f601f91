"""Plan, run, store and merge blocks, on threads or on Dask."""

from mitostroma.engine.cluster import cluster_workers
from mitostroma.engine.finder import Finder, find
from mitostroma.engine.loaded import LoadedModel
from mitostroma.engine.workers import Stopped, Workers, available_cores, local_workers

__all__ = [
    "Finder",
    "LoadedModel",
    "Stopped",
    "Workers",
    "available_cores",
    "cluster_workers",
    "find",
    "local_workers",
]
