"""``eidola plan``: the ways to split a training step, ranked."""
