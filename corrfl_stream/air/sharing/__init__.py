"""Rooms teach each other what signs of use mean for CO₂. Start at `borrower.py`."""
