"""The nodes of a site, federated by Flower. It runs where only Flower and numpy are installed."""
