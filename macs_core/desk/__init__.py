"""The mixing desk: naming, weighting, placing and combining sources, and following them in time."""
