"""Plan, run, store and merge blocks, on threads or on Dask."""

from mitostroma.engine.finder import find as find
