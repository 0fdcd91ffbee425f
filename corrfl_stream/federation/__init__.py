"""The roles of the paper's federation: worker, trainer, combiner and referee."""
