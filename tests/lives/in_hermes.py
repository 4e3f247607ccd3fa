"""What happens to Hermes' databases, on the desktop or on a server."""

from world import DAY

from .life import MODELS
from .truth import HELPER


def calls(life, profile=None, auxiliary=True):
    profile, dice = profile or life.any_profile(), life.dice
    catch_up_with_the_clock(life)
    known = profile.sessions()
    session = dice.choice([*known, *known, next(life.names), "api-1234"])
    if auxiliary and profile.shape == "current" and dice.random() < 0.25:
        life.spend(profile, session, HELPER, task=dice.choice(("vision", "compression")))
        profile.sql("UPDATE sessions SET model = ? WHERE model = ?", MODELS[0], HELPER)
    else:
        main_loop_calls(life, profile, session)


def catch_up_with_the_clock(life):
    """Below a counter's peak, calls from before the last one booked look like an undone restore."""
    if life.tangled and life.clock_is_behind:
        life.wait(life.latest - life.now)


def main_loop_calls(life, profile, session):
    dice, recovered = life.dice, is_recovered(profile, session)
    own_route = profile.sql("SELECT model, billing_mode FROM sessions WHERE id = ?", session)
    # An old Hermes, which writes no usage row, does not follow one that is new enough to recover a session.
    usage_row = profile.shape != "sessions-only" and (recovered or dice.random() < 0.87)
    model, mode = dice.choice(MODELS), ""
    if own_route and not usage_row:
        model = own_route[0][0]
    elif own_route and not recovered and dice.random() < 0.3:
        model, mode = own_route[0]  # the key of a seed
    note_route(life, profile, session, (model, mode, usage_row))
    return life.spend(profile, session, model, mode=mode, usage_row=usage_row)


def note_route(life, profile, session, route):
    """Routes that alternate between two syncs keep their tokens, but can swap days."""
    routes = life.routes_since_sync.setdefault((profile, session), [])
    if routes[-1:] != [route]:
        routes.append(route)
    has_loose_usage = not all(usage_row for _, _, usage_row in routes) or is_seeded(profile, session)
    if len(routes) > 2 or (len(routes) > 1 and has_loose_usage):
        life.truth.days_known = False
    life.truth.note_turn(session, route)


def is_recovered(profile, session):
    return bool(profile.sql("SELECT 1 FROM sessions WHERE id = ? AND source = 'recovered'", session))


def is_seeded(profile, session):
    seeds = "SELECT 1 FROM session_model_usage JOIN sessions ON id = session_id AND first_seen = started_at"
    return profile.shape != "sessions-only" and bool(profile.sql(f"{seeds} WHERE id = ?", session))


def new_profile(life):
    shape = life.dice.choice(("current", "current", "sessions-only"))
    calls(life, life.add_profile(life.any_profile().host, next(life.names), shape))


def prune(life):
    life.settle()
    profile = life.any_profile()
    for session in profile.sessions():
        if life.dice.random() < 0.5:
            life.tell(f"{profile} {session} is deleted")
            profile.delete(session)


def compact(life):
    profile = life.any_profile()
    for (session,) in profile.sql("SELECT id FROM sessions WHERE message_count >= 4"):  # one copy looks like a call
        profile.compact(session, life.next_moment())


def end_sessions(life):
    life.any_profile().sql("UPDATE sessions SET ended_at = ?", life.now)


def migrate(life):
    profile = life.any_profile()
    life.tell(f"{profile}, {profile.shape}")
    if profile.shape == "sessions-only":
        profile.migrate()
    elif profile.shape == "current":  # seeded again, under another key
        profile.sql("UPDATE sessions SET billing_mode = ?", next(life.names))
        life.settle()
        profile.migrate()


def caught_mid_migration(life):
    profile = life.any_profile()
    if profile.shape == "sessions-only":
        return
    aside = life.dice.choice(("session_model_usage_v21", "unreadable"))
    life.tell(f"{profile}, {aside}")
    if aside == "unreadable":
        life.sync()
    profile.sql(f"ALTER TABLE session_model_usage RENAME TO {aside}")
    life.sync()
    profile.sql(f"ALTER TABLE {aside} RENAME TO session_model_usage")
    if life.tangled:
        life.settle()


def recover(life):
    profile = life.any_profile()
    if profile.shape == "sessions-only" or life.clock_is_behind:
        return
    life.sync()
    life.tell(profile)
    in_rows = f"""SELECT TOTAL(api_call_count) FROM session_model_usage
        WHERE session_id = id AND first_seen != started_at AND model != '{HELPER}'"""
    if profile.sql(f"SELECT 1 FROM sessions WHERE api_call_count > ({in_rows})"):
        life.truth.days_known = False
    profile.recover(keep_counters=life.recovery_keeps_counters)
    life.tangled = True


def clock_steps_back(life):
    life.sync()
    if not life.inherited:
        life.now -= life.dice.choice((30, 4000, 2 * DAY)) + 0.25  # so that no two sessions start at one moment
        life.truth.days_known = False


EVENTS = (new_profile, prune, compact, end_sessions, migrate, caught_mid_migration, recover, clock_steps_back)
