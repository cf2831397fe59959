"""What a model of a Dask table holds beside its survey's rows: the sums that stand for the others."""

from typing import Any

import pandas as pd

from pytulpa.families.rows import Rows
from pytulpa.model.build import Arguments
from pytulpa.model.spec import ModelSpec
from pytulpa.model.weights import WeightSums
from pytulpa.partitioned.census import Totals
from pytulpa.partitioned.fitting import read_survey
from pytulpa.partitioned.model import PartitionedModel
from pytulpa.partitioned.recombination import Responses
from pytulpa.partitioned.transforms import Rule
from pytulpa.storage.plain import pack_argument, read_array, read_count, read_number, read_text


def pack_sums(model: PartitionedModel) -> dict[str, Any]:
    totals = model.totals
    return {
        "rules": [[text, [[r.size, r.points, r.weights] for r in own]] for text, own in model.rules.items()],
        "weights": {name: pack_argument(value) for name, value in vars(totals.weights).items()},
        "responses": totals.responses.rows.columns(),
        "offsets": totals.responses.offsets,
        "roots": totals.roots,
        "digest": str(totals.digest),
        "omitted": model.n_omitted,
    }


def read_partitioned(spec: ModelSpec, frame: pd.DataFrame, stored: dict[str, Any]) -> PartitionedModel:
    arguments, sums = Arguments.read(spec), stored["weights"]
    rules = {
        read_text(text): [
            Rule(read_count(n, 1), read_array(x, None), read_array(w, len(x))) for n, x, w in own
        ]
        for text, own in stored["rules"]
    }
    design, recipe = read_survey(arguments, frame, rules)
    count = len(stored["responses"]["y"])
    rows, offsets = (
        {k: read_array(x, count) for k, x in stored[key].items()} for key in ("responses", "offsets")
    )
    totals = Totals(
        WeightSums(
            read_count(sums["count"], 1),
            read_count(sums["positive"], 1),
            read_number(sums["total"]),
            read_number(sums["norm"]),
            bool(sums["whole"]),
            bool(sums["as_given"]),
        ),
        Responses(Rows(**rows), offsets, arguments.family.categorical),
        {
            part: read_array(stored["roots"][part], None, len(own.names) + 1)
            for part, own in design.parts.items()
        },
        int(read_text(stored["digest"])),
    )
    return PartitionedModel.of(
        arguments, frame, (design, recipe), rules, totals, read_count(stored["omitted"])
    )
