"""``eidola collective`` and ``eidola calibrate``: size sweeps, and machines fitted to logs."""
