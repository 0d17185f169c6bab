"""Other tools' descriptions of a machine, turned into machine files."""
