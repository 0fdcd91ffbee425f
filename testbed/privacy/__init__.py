"""Measures what a site's records upstream reveal of the use of its rooms."""
