"""The experiment of the CorrFL paper (Shaer and Shami, 2023, doi:10.1109/TNSM.2023.3278937)."""
