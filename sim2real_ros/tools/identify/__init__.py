"""Fitting the site that explains a recording."""
