"""The report on recorded runs: one HTML page, with its figures as JSON and CSV."""
