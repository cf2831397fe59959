"""What a residual test returns."""

from dataclasses import dataclass
from typing import Any

from pytulpa.errors import check_choice
from pytulpa.results import Layout, Result


@dataclass(frozen=True, repr=False, eq=False)
class ResidualTest(Result):
    """R's ``htest``. `parameter` has the numbers behind the `statistic`, by name."""

    method: str
    statistic: float
    p_value: float
    alternative: str
    parameter: dict[str, float]
    _name: str  # of the statistic
    _resolution: float = 2.2e-16  # the least p-value that can be told from zero

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__("p_value" if key == "p.value" else key)

    def p_text(self, digits: int) -> str:
        return (
            f"< {self._resolution:.2g}" if self.p_value < self._resolution else f"= {self.p_value:.{digits}g}"
        )

    def layout(self, digits: int) -> Layout:
        numbers = (
            f"{name} = {value if isinstance(value, int) else format(value, f'.{digits}g')}"
            for name, value in self.parameter.items()
        )
        value = self.statistic if isinstance(self.statistic, int) else f"{self.statistic:.{digits}g}"
        return [
            self.method,
            f"  {self._name} = {value}, p-value {self.p_text(digits)} ({self.alternative})",
            f"  {', '.join(numbers)}",
        ]


def p_value(alternative: str, below: Any, above: Any) -> float:
    """From the null's chances of a value at most, and at least, the observed one."""
    tails = {"two.sided": min(2 * min(below, above), 1), "greater": above, "less": below}
    return float(tails[check_choice("alternative", alternative, tails)])
