"""Plan, run, merge and resume blocks, on threads or on Dask."""

from mitostroma.engine.checkpoints import Checkpoints
from mitostroma.engine.cluster import cluster_workers
from mitostroma.engine.loaded import LoadedModel
from mitostroma.engine.search import OnProgress, Search, find
from mitostroma.engine.workers import Stopped, Workers, available_cores, local_workers

__all__ = [
    "Checkpoints",
    "LoadedModel",
    "OnProgress",
    "Search",
    "Stopped",
    "Workers",
    "available_cores",
    "cluster_workers",
    "find",
    "local_workers",
]
