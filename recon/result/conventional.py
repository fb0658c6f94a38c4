"""OLD: the whole file."""


def conventional(data, window, normalisation, options, found, samples, bayesian):  # OLD
    from impaqmd.recon.methods.conventional import conventional_outcome

    return vars(conventional_outcome(data, found.window, options, samples, lambda _: None))
