"""Checks of a model against its data, and of a sampler against its model."""

from pytulpa.generics.checks.calibration import Sbc, sbc
from pytulpa.generics.checks.pit import pit_residuals, test_uniformity
from pytulpa.generics.checks.result import ResidualTest
from pytulpa.generics.checks.serial import durbin_watson
from pytulpa.generics.checks.simulated import test_dispersion, test_outliers, test_zero_inflation
from pytulpa.generics.checks.spatial import moran_i, tulpa_variogram

__all__ = [
    "ResidualTest",
    "Sbc",
    "durbin_watson",
    "moran_i",
    "pit_residuals",
    "sbc",
    "test_dispersion",
    "test_outliers",
    "test_uniformity",
    "test_zero_inflation",
    "tulpa_variogram",
]

# Or pytest would take them for tests in any file that imports them.
for _generic in (test_dispersion, test_outliers, test_uniformity, test_zero_inflation):
    vars(_generic)["__test__"] = False
