"""Calls to a back end with `batch: true`, which go to the provider many at a time and are answered hours later.

A task whose call is in such a batch is parked: it holds no worker, and is taken up again when its result is here.
"""
