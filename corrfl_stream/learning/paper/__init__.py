"""The paper's forecaster and autoencoder."""
