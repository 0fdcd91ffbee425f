"""The combiner weighs the groups' forecasts into the room forecast."""
