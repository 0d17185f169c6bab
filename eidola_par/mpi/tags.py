"""The tags of messages on a communicator that may also carry a calling program's own."""

VALUE, ARRIVAL, RELEASE = range(30_011, 30_014)
