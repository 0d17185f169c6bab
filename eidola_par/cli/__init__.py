"""The eidola command: arguments and printing."""
