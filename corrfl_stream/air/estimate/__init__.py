"""A room's present CO₂ without its sensor: from its other sensors, and from its usual week.

Start at `estimator.py`.
"""
