"""Draw docs/images/. From the repository's root: python -m scripts.draw_doc_images"""

from pathlib import Path

from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from pytulpa import compare_models, load_data, loo, plot, pp_check, tulpa
from scripts.render_vignettes import small_png

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
CONTROL = dict(seed=1)


def readme() -> Figure:
    fit = tulpa("Days ~ Eth * Age", load_data("quine"), "neg_binomial_2", control=CONTROL)
    figure, axes = plt.subplots(1, 3, figsize=(11, 3), layout="constrained", width_ratios=[2, 3, 4])
    plot(fit, "prior", "EthN:AgeF2", ax=axes[0]).set_title("Prior and posterior of EthN:AgeF2")
    plot(fit, "predictions", "Age", by="Eth", ax=axes[1]).set_title("Predictions")
    pp_check(fit, seed=1, ax=axes[2]).set_title("Predictive check")
    return figure


def gallery() -> Figure:
    cars = load_data("mtcars")
    formulas = ("mpg ~ wt + hp + am", "mpg ~ wt + hp", "mpg ~ wt", "mpg ~ hp")
    fits = {formula: tulpa(formula, cars, control=CONTROL) for formula in formulas}
    herds = tulpa(
        "cbind(incidence, size - incidence) ~ period + (1 | herd)",
        load_data("cbpp"),
        "binomial",
        control=CONTROL,
    )
    fit = fits[formulas[0]]
    figure, axes = plt.subplots(3, 2, figsize=(10.5, 8.5), layout="constrained")
    plot(fit, "intervals", ax=axes[0, 0])
    plot(fit, "predictions", "wt", by="am", ax=axes[0, 1])
    plot(compare_models(fits), ax=axes[1, 0])
    pp_check(fit, seed=1, ax=axes[1, 1])
    plot(herds, "ranef", ax=axes[2, 0])
    plot(loo(herds, quiet=True), ax=axes[2, 1])
    return figure


if __name__ == "__main__":
    plt.switch_backend("Agg")
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "font.size": 9})
    IMAGES.mkdir(exist_ok=True)
    for draw in (readme, gallery):
        (IMAGES / f"{draw.__name__}.png").write_bytes(small_png(draw(), dpi=100))
