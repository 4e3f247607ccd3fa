"""What only the logs know, and what happens to them."""

import shutil

from world import SECRET, call_line

from .in_hermes import catch_up_with_the_clock, main_loop_calls
from .life import MODELS
from .truth import HOUR, Attempt, cost_of


def logged_chat(life):
    """A profile that keeps a log, a session of it, and the calls that the session has just made."""
    catch_up_with_the_clock(life)
    profile = life.any_profile()
    profile.logs = profile.logs or life.dice.choice(("0.19", "0.22"))
    session = life.dice.choice([*profile.sessions(), next(life.names)])
    return profile, session, main_loop_calls(life, profile, session)


def log_only(life, profile, session, model, tokens):
    life.next_moment()
    return log_now(life, profile, session, model, tokens)


def log_now(life, profile, session, model, tokens):
    attempt = life.truth.add(Attempt(session, model, life.now, tokens, 1500, counted=False))
    life.tell(f"{profile} {session} {model} is logged at {attempt.at:.1f}")
    profile.log_call(session, attempt.at - 0.004, 1, model, "zai", tokens, 1.5)
    attempt.line = profile.last_line()
    life.truth.writes_known &= profile.logs != "0.19"
    return attempt


def review(life):
    """Perhaps by another model, or with the very tokens of the call before it."""
    profile, session, (*_, last) = logged_chat(life)
    model = life.dice.choice((last.model, last.model, MODELS[0]))
    for _ in range(life.dice.randint(1, 3)):
        log_only(life, profile, session, model, life.dice.choice((last.tokens, life.any_tokens())))
    if life.dice.random() < 0.5:
        main_loop_calls(life, profile, session)


def review_that_is_counted_when_it_ends(life):
    profile, session, (*_, last) = logged_chat(life)
    if profile.shape != "current":
        return
    reviews = [log_only(life, profile, session, last.model, life.any_tokens()) for _ in range(life.dice.randint(1, 3))]
    if life.dice.random() < 0.5:
        life.wait(life.dice.choice((5, 2 * HOUR)))
        life.sync()
    ended = life.next_moment()
    for attempt in reviews:
        tokens, attempt.counted = attempt.tokens, True
        profile.call(session, at=ended, model=last.model, task="background_review", tokens=tokens, cost=cost_of(tokens))
    life.sync()


def failures(life):
    profile, session, (*_, last) = logged_chat(life)
    session = life.dice.choice((session, session, next(life.names)))
    for _ in range(life.dice.randint(1, 3)):
        status = life.dice.choice((429, 500, 0))
        attempt = life.truth.add(Attempt(session, last.model, life.next_moment(), status=status, counted=False))
        life.tell(f"{profile} {session} fails with {status} at {attempt.at:.0f}")
        profile.fail(session, attempt.at, f"HTTP {status}" if status else "Request timed out", model=last.model)
        attempt.line = profile.last_line()


def deleted_before_the_next_sync(life):
    """Only a call that Hermes still has can tell the log's zone, so one comes first."""
    profile, session, _ = logged_chat(life)
    life.sync()
    if profile.host is not life.desktop or life.dice.random() < 0.5:  # an export tells the zone anew each time
        session = next(life.names)
    attempts = main_loop_calls(life, profile, session)
    profile.delete(session)
    for attempt in attempts:
        attempt.counted = False
    life.truth.writes_known &= profile.logs != "0.19"


def calls_that_are_not_logged(life):
    """As those of `hermes -z`."""
    catch_up_with_the_clock(life)
    profile = life.any_profile()
    logs, profile.logs = profile.logs, None
    main_loop_calls(life, profile, life.dice.choice([*profile.sessions(), next(life.names)]))
    profile.logs = logs


def logged_by_another_profile(life):
    """The desktop app logs to the profile that it was started in."""
    catch_up_with_the_clock(life)
    profile = life.any_profile()
    own_log, profile.log_path = profile.log_path, life.dice.choice(list(profile.host.profiles.values())).log_path
    life.tell(f"into {profile.log_path.parent.parent.name}")
    for attempt in main_loop_calls(life, profile, life.dice.choice([*profile.sessions(), next(life.names)])):
        if profile.host is not life.desktop:  # an export is booked a profile at a time
            attempt.line = b""
    profile.log_path = own_log


def logged_by_the_plugin_too(life):
    profile, session, attempts = logged_chat(life)
    for attempt in attempts:
        latency = attempt.latency_ms / 1000
        profile.log_by_plugin(session, attempt.at - 0.006, attempt.tokens, latency, model=attempt.model)


def sync_between_a_line_and_its_counter(life):
    profile, session, (*_, last) = logged_chat(life)
    attempt = log_only(life, profile, session, last.model, life.any_tokens())
    life.sync()
    count(profile, attempt)


def sync_between_a_counter_and_its_line(life):
    profile, session, (*_, last) = logged_chat(life)
    attempt = life.truth.add(Attempt(session, last.model, life.next_moment(), life.any_tokens(), 1500))
    count(profile, attempt)
    life.sync()
    profile.log_call(session, attempt.at - 0.004, 1, attempt.model, "zai", attempt.tokens, 1.5)
    attempt.line = profile.last_line()


def count(profile, attempt):
    logs, profile.logs = profile.logs, None
    profile.call(
        attempt.session, at=attempt.at, model=attempt.model, tokens=attempt.tokens, cost=cost_of(attempt.tokens)
    )
    profile.logs, attempt.counted = logs, True


def busy_gateway(life):
    """Two chats and their reviews, three calls to a second."""
    profile, first, (*_, last) = logged_chat(life)
    sessions, start = (first, next(life.names)), int(life.next_moment())
    for turn in range(9):
        tokens = last.tokens if life.truth.per_call and life.dice.random() < 0.5 else life.any_tokens()
        life.wait(start + 1.15 + turn / 3 - life.now)
        attempt = log_now(life, profile, sessions[turn % 2], last.model, tokens)
        if turn < 2 or life.dice.random() < 0.7:
            count(profile, attempt)
    life.wait(1)


def the_zone_changes(life):
    """Summer time begins or ends where Hermes runs, or the laptop travels."""
    host, hours = life.any_profile().host, life.dice.choice((1, -1, 7))
    life.tell(f"{host.name} by {hours} from {host.hours_off}")
    host.hours_off = (host.hours_off + hours + 10) % 20 - 10
    for profile in host.profiles.values():
        profile.hours_off = host.hours_off


def chat_quotes_a_line(life):
    profile, session, (*_, last) = logged_chat(life)
    quoted = call_line(1, last.model, "zai", life.any_tokens(), 1, profile.logs)
    profile.log(
        session, life.now, f"Tool x returned error (0.1s): {SECRET}\n{quoted}", "WARNING", "agent.tool_executor"
    )


def rotate(life):
    """Four rotations lose every line."""
    profile = life.any_profile()
    if profile.log_files():
        times = life.dice.choice((1, 1, 2, 4))
        life.tell(f"{profile} x{times}")
        for _ in range(times):
            profile.rotate_log()


def lose_logs(life):
    profile = life.any_profile()
    life.tell(profile)
    if profile.log_path.exists() and life.dice.random() < 0.5:
        profile.log_path.write_bytes(b"")  # in place, as logrotate can
    else:
        shutil.rmtree(profile.log_path.parent, ignore_errors=True)


EVENTS = (
    review, review, review_that_is_counted_when_it_ends, failures, deleted_before_the_next_sync,
    calls_that_are_not_logged, logged_by_another_profile, logged_by_the_plugin_too,
    sync_between_a_line_and_its_counter, sync_between_a_counter_and_its_line, chat_quotes_a_line, rotate, rotate,
    lose_logs, busy_gateway, the_zone_changes,
)  # fmt: skip
