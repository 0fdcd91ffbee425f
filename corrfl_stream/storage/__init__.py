"""How anything is stored. What is stored is declared beside its owner, in a `stored.py`."""
