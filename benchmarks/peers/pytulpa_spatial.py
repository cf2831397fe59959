"""pytulpa's default call, with a field in space."""

from benchmarks.peers.pytulpa import default_call
from benchmarks.spatial_cases import field_of


def prepare(job):
    job.call |= field_of(job.plain)
    return default_call(job)
