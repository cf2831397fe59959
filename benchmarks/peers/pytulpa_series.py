"""pytulpa's default call, with the fields in time that a case's `plain` describes."""

import pytulpa
from benchmarks.peers.pytulpa import default_call


def prepare(job):
    job.call["temporal"] = [getattr(pytulpa, name)(**arguments) for name, arguments in job.plain.items()]
    return default_call(job)
