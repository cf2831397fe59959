"""What the modes other than the SMC say to control keys that are not theirs."""

FOREIGN_KEYS = {
    "wbic": 'WBIC needs tempered draws, which only the SMC records: use mode="smc".',
    "checkpoint": "Runs cannot be resumed; the same `seed` repeats one.",
    **dict.fromkeys(
        ("n_particles", "ess_threshold", "smc_min_moves", "smc_max_moves"), 'That is a key of mode="smc".'
    ),
}
