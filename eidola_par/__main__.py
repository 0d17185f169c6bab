"""``python -m eidola_par`` is the eidola command."""

from eidola_par.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
