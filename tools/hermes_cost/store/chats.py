"""Which session is a chat's? Only Hermes' own database knows."""

from __future__ import annotations

import os

from ..sync_script import Failure, HermesDatabase, text_of

OPEN_SESSION_WITH_KEY = """
    SELECT id FROM sessions WHERE (session_key = ? OR id = ?) AND source != 'subagent'
    ORDER BY ended_at IS NULL DESC, started_at DESC LIMIT 1"""
TERMINAL_SESSION_BEHIND = """
    WITH RECURSIVE line (id, source, parent) AS (
        SELECT id, source, parent_session_id FROM sessions WHERE id = ?
        UNION SELECT sessions.id, sessions.source, parent_session_id FROM sessions JOIN line ON sessions.id = parent
        WHERE line.source = 'subagent')
    SELECT id FROM line WHERE source = 'cli'"""


def session_found(home: str, sql: str, *values: str) -> str:
    path = os.path.join(home, "state.db")
    if not all(values) or not os.path.isfile(path):
        return ""
    try:
        with HermesDatabase(path) as database:
            found = database.query(sql, values)
    except Failure:  # the store reads the same file next, and the reply tells of its trouble
        return ""
    return text_of(found[0][0]) if found else ""


def session_with_key(home: str, key: str) -> str:
    """A chat keeps its key through /new and /resume, so it can have had several sessions."""
    return session_found(home, OPEN_SESSION_WITH_KEY, key, key)


def terminal_session_behind(home: str, session: str) -> str:
    """The session itself, or the one that it works for, if that is a terminal's."""
    return session_found(home, TERMINAL_SESSION_BEHIND, session)
