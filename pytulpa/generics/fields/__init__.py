"""The tables of smooths and fields."""

from pytulpa.generics.fields.effects import field_effects, smooth_effects
from pytulpa.generics.fields.in_space import spatial_range, svc
from pytulpa.generics.fields.in_time import temporal, temporal_corr, tvc

__all__ = ["field_effects", "smooth_effects", "spatial_range", "svc", "temporal", "temporal_corr", "tvc"]
