"""Nothing."""  # OLD: the whole file


def piled_up(*given):
    from impaqmd.recon.methods.notes import pile_up_notes

    return pile_up_notes(*given)


def uncounted(sample):
    from impaqmd.recon.methods.notes import count_notes

    return count_notes(sample)
