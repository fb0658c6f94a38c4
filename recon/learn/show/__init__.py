"""A trained model as figures, a report and a folder."""
