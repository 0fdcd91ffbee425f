"""Federated CO₂ forecasting that keeps a silent group's model learning."""
