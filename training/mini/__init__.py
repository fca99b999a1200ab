"""The miniature: a whole MACS that is small enough to train on two cores and to ship."""
