"""Random lives of a few machines, checked against the true calls after every sync.

`life` holds the machines and the clock, `truth` says what the dashboard must show, and each other module is a list of
things that can happen. An event avoids a history that nothing on disk could decide by calling `life.settle()` first.
A careless life skips those syncs: it must still count nothing twice, and lose nothing of a session that is logged.
"""
