"""The fit of the Glauber model to a measured spectrum."""
