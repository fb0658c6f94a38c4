"""The methods that `--method` chooses. Each takes a spectrum to a `Result`."""
