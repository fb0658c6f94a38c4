"""Nothing."""  # OLD: the whole file

from impaqmd.recon.result.result import Result

class_rules, headline = Result.class_rules, Result.headline
band_statements, geometry_statements = Result.band_statements, Result.geometry_statements


def class_rows(result):
    return result.class_table.rows()
