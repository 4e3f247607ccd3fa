"""Profiles and machines are restored, copied, moved and renamed, with their logs or without."""

import shutil
from collections import namedtuple

from .in_hermes import calls, is_recovered, main_loop_calls
from .life import Host
from .truth import HOUR

Backup = namedtuple("Backup", "profile shape database logs")


def backup_of(profile):
    logs = {path.name: path.read_bytes() for path in profile.log_files()}
    return Backup(profile, profile.shape, profile.backup(), logs)


def put_database(profile, backup):
    profile.restore(backup.database)
    profile.shape = backup.shape


def put_logs(profile, backup):
    shutil.rmtree(profile.log_path.parent, ignore_errors=True)
    profile.log_path.parent.mkdir()
    for name, content in backup.logs.items():
        profile.log_path.with_name(name).write_bytes(content)


def put_back(life, profile, backup):
    with_logs = life.dice.random() < 0.5
    life.tell(f"{profile} from {backup.profile}, logs: {with_logs}")
    put_database(profile, backup)
    if with_logs:
        put_logs(profile, backup)


def any_backup(life):
    usable = [backup for backup in life.hermes_backups if backup.profile in life.profiles()]
    return life.dice.choice(usable) if usable and not life.clock_is_behind else None


def back_up(life):
    life.hermes_backups.append(backup_of(life.any_profile()))
    calls(life, life.hermes_backups[-1].profile)


def restore(life):
    """The state that it replaces is kept, so that a later restore can undo this one."""
    backup = any_backup(life)
    if backup:
        life.settle()
        life.hermes_backups.append(backup_of(backup.profile))
        put_back(life, backup.profile, backup)
        life.tangled = True
        life.settle()


def restore_only_the_logs(life):
    backup = any_backup(life)
    if backup:
        life.tell(backup.profile)
        put_logs(backup.profile, backup)


def rename(life):
    old = life.any_profile()
    if old.name == "default":
        return
    if life.tangled:
        life.settle()
    name = next(life.names)
    life.tell(f"{old} to {name}")
    old.home.rename(old.home.with_name(name))
    del old.host.profiles[old.name]
    new = old.host.add_profile(name, old.shape)
    for profile, session in list(life.routes_since_sync):
        if profile is old:
            life.routes_since_sync[new, session] = life.routes_since_sync.pop((old, session))
    if life.tangled:
        life.settle()


def copy(life):
    """A copy, which follows its original for a while before the two go their own ways."""
    if life.clock_is_behind:
        return
    if life.tangled:
        life.settle()
    original = life.any_profile()
    follower = life.add_profile(original.host, next(life.names), original.shape)
    for turn in range(life.dice.randint(1, 3)):
        if turn:
            calls(life, original)
        synced = turn and (life.tangled or life.dice.random() < 0.5)
        if synced:
            life.sync()
        put_back(life, follower, backup_of(original))
        if life.dice.random() < 0.5:
            calls(life, original, auxiliary=synced or not turn)
        life.sync()
    life.tangled = True


def clone(life):
    """`hermes profile create --clone-all` copies the logs, and not the database."""
    original = life.any_profile()
    profile = life.add_profile(original.host, next(life.names), "current")
    life.tell(f"{profile} from {original}")
    put_logs(profile, backup_of(original))
    calls(life, profile)


def move_session(life):
    """To another profile, with or without its usage rows. The original may stay."""
    source, target, dice = life.any_profile(), life.any_profile(), life.dice
    sessions = sorted({*source.sessions()} - {*target.sessions()})
    if not sessions or life.clock_is_behind:
        return
    session = dice.choice(sessions)
    usage_rows = dice.random() < 0.5 and source.shape == target.shape != "sessions-only"
    if not usage_rows:  # its calls would all go to the session's one model
        life.sync()
    elif life.tangled or dice.random() < 0.5:
        life.settle()
    stays = dice.random() < 0.5
    life.tell(f"{session} from {source} to {target}, rows: {usage_rows}, stays: {stays}")
    if not usage_rows and is_recovered(source, session):
        life.truth.days_known = False
    if source.host is not target.host:  # its lines may arrive after it is booked
        life.truth.may_lose_detail()
    target.take(session, source, usage_rows)
    if not stays:
        source.delete(session)
    life.sync()
    life.tangled = True


def go_on_unsettled(life, profiles):
    """Where the counters cannot decide, the logs do, at the latest once their lines are an hour old."""
    sessions = profiles[0].sessions()
    if not sessions:
        return
    session = life.dice.choice(sessions)
    for profile in profiles:
        for attempt in main_loop_calls(life, profile, session):
            attempt.counted, attempt.shown = False, True
    life.truth.writes_known &= profiles[0].logs != "0.19"
    life.wait(HOUR + 10)
    life.sync()


def is_fully_logged(life, profile):
    sessions = profile.sessions()
    main_loop = [attempt for attempt in life.truth.main_loop_calls() if attempt.session in sessions]
    return profile.logs and all(attempt.detailed for attempt in main_loop)


def restore_and_go_on(life):
    backup = any_backup(life)
    if not backup or not backup.profile.logs:
        return
    life.sync()
    put_back(life, backup.profile, backup)
    life.tangled = True
    if is_fully_logged(life, backup.profile):
        go_on_unsettled(life, [backup.profile])
    life.settle()


def copy_and_go_on(life):
    original = life.any_profile()
    if life.clock_is_behind or not original.logs:
        return
    life.sync()
    twin = life.add_profile(original.host, next(life.names), original.shape)
    twin.logs = original.logs
    put_back(life, twin, backup_of(original))
    life.tangled = True
    if is_fully_logged(life, original):
        go_on_unsettled(life, life.dice.sample([original, twin], 2))
    life.settle()


def add_server(life, twin=False):
    name = next(life.names)
    life.servers.append(Host(life.m.server(name), name, life.dice, twin))
    return life.servers[-1]


def new_server(life):
    if len(life.servers) < 2:
        calls(life, life.add_profile(add_server(life), "default", "current"))


def move_to_a_server(life):
    """With the same user name, so that only the host's name tells the two apart."""
    if len(life.servers) == 2 or life.clock_is_behind:
        return
    life.settle()
    life.truth.may_lose_detail()  # if the lines are left only on the server, whose export is booked last
    server = add_server(life, twin=True)
    for name, original in life.desktop.profiles.items():
        put_back(life, life.add_profile(server, name, original.shape), backup_of(original))
    if life.tangled:
        life.settle()
    calls(life, server.profiles["default"])
    life.tangled = True
    life.settle()


def server_changes_its_name(life):
    if not life.servers:
        return
    if life.tangled:
        life.settle()
    server, name = life.dice.choice(life.servers), next(life.names)
    life.tell(f"{server.name} to {name}")
    server.name = name
    if life.tangled:
        life.settle()


def old_export_turns_up(life):
    """It was imported when it was new. Now it comes again, before or after a newer one."""
    if not life.servers:
        return
    server = life.dice.choice(life.servers)
    life.sync()
    server.exports.append(life.export(server))
    calls(life, server.profiles["default"])
    if life.dice.random() < 0.5:
        life.sync()
    life.sync(f"--import={life.dice.choice(server.exports)}")


EVENTS = (
    back_up, back_up, restore, restore_only_the_logs, rename, copy, clone, move_session, restore_and_go_on,
    copy_and_go_on, new_server, move_to_a_server, server_changes_its_name, old_export_turns_up,
)  # fmt: skip
