"""From a call of ``s()`` or ``te()`` to its fields."""

from pytulpa.formula.variables import Special
from pytulpa.model.fields.base import Field
from pytulpa.model.fields.spec import Context


def smooth_fields(special: Special, context: Context) -> dict[str, Field]:
    raise special.node.error("Smooths are not supported. Use a spline basis such as ns(x, df = 5).")
